// The whole SoC: core, RAM, control and hash unit. One clock; the reset is synchronous.
//
//   target   KeccakShares   Sha256, Sha512
//   cpu      0              0
//   accel    1              1
//   masked   3              1
module soc_top #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1,
    parameter int RamAddrBits = 18,  // with fewer, RAM repeats within its 256 KiB
    parameter bit Sealed = 0  // with soc_seal, for firmware that signs twice
) (
    input logic clk_i,
    input logic rst_ni,

    // The host's way into RAM, one word a cycle, also during reset. It goes before the core.
    // Read data is valid two cycles after the request, for one cycle.
    input  logic        host_req_i,
    input  logic        host_we_i,
    input  logic [17:2] host_addr_i,
    input  logic [31:0] host_wdata_i,
    output logic [31:0] host_rdata_o,

    input  logic        start_i,          // starts the mailbox's command; soc_control has the timing
    input  logic [39:0] trigger_delay_i,
    output logic        busy_o,
    output logic        trigger_o,
    output logic [39:0] cycles_o,
    output logic [ 1:0] halt_o,           // a HALT_ code, which stays until reset

    // For simulators; these add no flip-flop. A hash call begins or ends at the coming clock edge.
    // The firmware names its own calls in `probe_value_o`. For the unit's calls that is 0, and the address
    // is in `probe_adrs_o`, laid out like the firmware's slh_adrs.
    output logic         probe_begin_o,
    output logic         probe_end_o,
    output logic [ 31:0] probe_value_o,
    output logic [223:0] probe_adrs_o,
    output logic [ 31:0] probe_pc_o
);
  logic fetch, req, ready;
  logic [3:0] we;
  logic [31:0] fetch_addr, fetch_data, addr, wdata, ram_rdata, io_rdata_q;
  logic is_ram, is_io, from_io_q, refused, host_req;

  cpu_core u_cpu (
      .clk_i,
      .rst_ni,
      .fetch_o     (fetch),
      .fetch_addr_o(fetch_addr),
      .fetch_data_i(fetch_data),
      .req_o       (req),
      .we_o        (we),
      .addr_o      (addr),
      .wdata_o     (wdata),
      .ready_i     (ready),
      .unmapped_i  ((!is_ram && !is_io) || refused),
      .rdata_i     (from_io_q ? io_rdata_q : ram_rdata),
      .halt_o,
      .pc_o        (probe_pc_o)
  );

  logic host_req_q, host_we_q;
  logic [17:2] host_addr_q;
  logic [31:0] host_wdata_q;
  always_ff @(posedge clk_i) begin
    host_req_q <= host_req_i;
    if (host_req_i) begin
      host_we_q <= host_we_i;
      host_addr_q <= host_addr_i;
      host_wdata_q <= host_wdata_i;
    end
  end

  assign is_ram = addr[31:18] == 0;
  assign is_io  = addr[31:10] == 22'(soc_map::IO_BASE >> 10);

  soc_ram #(
      .AddrBits(RamAddrBits)
  ) u_ram (
      .clk_i,
      .fetch_i     (fetch),
      .fetch_addr_i(fetch_addr[RamAddrBits-1:1]),
      .fetch_data_o(fetch_data),
      .req_i       (host_req_q ? host_req : req && is_ram),
      .we_i        (host_req_q ? {4{host_we_q}} : we),
      .addr_i      (host_req_q ? host_addr_q[RamAddrBits-1:2] : addr[RamAddrBits-1:2]),
      .wdata_i     (host_req_q ? host_wdata_q : wdata),
      .rdata_o     (ram_rdata)
  );

  logic unused_address;
  assign unused_address = fetch_addr[17] ^ host_addr_q[17];

  logic [7:0] register;
  logic io_req, write, to_hash, hash_ready, hash_begin, hash_end, probe;
  logic [31:0] hash_rdata;
  assign register = addr[9:2];
  assign io_req = req && is_io;
  assign write = we != 0;
  assign to_hash = register >= 8'(soc_map::REG_CONFIG);
  assign ready = !addr[31] ? !host_req_q : to_hash ? hash_ready : register != 8'(soc_map::REG_WAIT) || busy_o;

  if (Sealed) begin : g_seal
    soc_seal u_seal (
        .clk_i,
        .rst_ni,
        .vouch_i    (io_req && write && register == 8'(soc_map::REG_VOUCH)),
        .store_i    (write && is_ram),
        .taken_i    (req && ready),
        .addr_i     (addr[17:2]),
        .wdata_i    (wdata),
        .refused_o  (refused),
        .host_req_i (host_req_q),
        .host_we_i  (host_we_q),
        .host_addr_i(host_addr_q),
        .host_req_o (host_req),
        .ram_rdata_i(ram_rdata),
        .host_rdata_o
    );
  end else begin : g_no_seal
    assign {refused, host_req, host_rdata_o} = {1'b0, host_req_q, ram_rdata};
  end

  soc_control u_control (
      .clk_i,
      .rst_ni,
      .start_i,
      .done_i(io_req && write && register == 8'(soc_map::REG_DONE)),
      .trigger_delay_i,
      .busy_o,
      .trigger_o,
      .cycles_o
  );

  if (KeccakShares != 0 || Sha256) begin : g_hash
    hash_unit #(
        .KeccakShares(KeccakShares),
        .Sha256      (Sha256),
        .Sha512      (Sha512)
    ) u_hash (
        .clk_i,
        .rst_ni,
        .req_i     (io_req && to_hash),
        .write_i   (write),
        .register_i(register),
        .wdata_i   (wdata),
        .ready_o   (hash_ready),
        .rdata_o   (hash_rdata),
        .begin_o   (hash_begin),
        .end_o     (hash_end),
        .adrs_o    (probe_adrs_o)
    );
  end else begin : g_no_hash
    assign {hash_ready, hash_rdata, hash_begin, hash_end} = {1'b1, 34'b0};
    assign probe_adrs_o = 0;
  end

  always_ff @(posedge clk_i)
    if (req && ready && !write) begin
      from_io_q <= is_io;
      if (is_io) io_rdata_q <= to_hash ? hash_rdata : cycles_o[31:0];
    end

  assign probe = io_req && write && register == 8'(soc_map::REG_PROBE);
  assign probe_value_o = probe ? wdata : 0;
  assign probe_begin_o = hash_begin || (probe && wdata != soc_map::PROBE_END);
  assign probe_end_o = hash_end || (probe && wdata == soc_map::PROBE_END);

  logic unused;
  assign unused = ^{fetch_addr[31:18], fetch_addr[0], addr[1:0]};

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(host_goes_first, $past(host_req_i) && req && is_ram |-> !ready)
`endif
endmodule
