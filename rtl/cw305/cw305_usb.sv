// The SAM3U's byte-wide memory bus, in the domain of its 96 MHz clock, which may stop between accesses.
//
// An access takes four clocks and cannot be stalled. The address is valid in all four; a write has both
// strobes low in the second; a read takes its data as the fourth ends. Reads depend on the address alone and
// have no side effect, so their data is out in the third.
module cw305_usb #(
    parameter int AddrBits = 15
) (
    input  logic        clk_i,
    input  logic [20:0] addr_i,
    input  logic [ 7:0] data_i,
    input  logic        rd_ni,
    input  logic        wr_ni,
    input  logic        ce_ni,
    output logic [ 7:0] data_o,
    output logic        drive_o,  // `data_o` goes onto the bus

    output logic [AddrBits-1:2] buffer_addr_o,   // for both buffers
    output logic [         3:0] script_we_o,
    output logic [        31:0] script_wdata_o,
    input  logic [        31:0] answer_i,        // one cycle after the address

    output logic [3:0] control_o,  // the CONTROL_ bits
    input  logic       parity_i    // already in this clock's domain
);
  localparam logic [127:0] Identity = {
    cw305_map::IDENTITY_3, cw305_map::IDENTITY_2, cw305_map::IDENTITY_1, cw305_map::IDENTITY_0
  };

  logic [20:0] addr_q;
  logic [7:0] data_q, register_q;
  logic [3:0] control_q;
  logic [2:0] reading_q;
  logic [1:0] byte_q;
  logic write_q, from_answers_q;

  logic [31:0] addr, buffer;
  assign addr   = {11'b0, addr_q};
  assign buffer = addr >> AddrBits << AddrBits;

  always_ff @(posedge clk_i) begin
    addr_q <= addr_i;
    data_q <= data_i;
    write_q <= !wr_ni && !ce_ni;
    reading_q <= {reading_q[1:0], !rd_ni};

    if (write_q && addr == cw305_map::BUS_CONTROL) control_q <= data_q[3:0];

    from_answers_q <= buffer == cw305_map::BUS_ANSWERS;
    byte_q <= addr_q[1:0];
    register_q <= 0;
    if (addr >> 4 << 4 == cw305_map::BUS_IDENTITY) register_q <= Identity[{addr_q[3:0], 3'b0}+:8];
    if (addr == cw305_map::BUS_CONTROL) register_q <= {4'b0, control_q};
    if (addr == cw305_map::BUS_STATUS) register_q <= {7'b0, parity_i} << cw305_map::STATUS_PARITY;
  end

  assign data_o = from_answers_q ? answer_i[{byte_q, 3'b0}+:8] : register_q;
  assign drive_o = reading_q != 0;  // a little beyond the strobe, for the SAM3U's hold time

  assign buffer_addr_o = addr_q[AddrBits-1:2];
  assign script_we_o = write_q && buffer == cw305_map::BUS_SCRIPT ? 4'b0001 << addr_q[1:0] : 4'b0000;
  assign script_wdata_o = {4{data_q}};
  assign control_o = control_q;
endmodule
