// The `dual` countermeasure: two whole SoCs behind the ports of one. They share the clock, reset and host bus.
//
// The second starts each command `Offset` cycles after the first, so one glitch meets them in different states.
// The host writes to both, and reads only words on which they agree. There is no verdict that a fault could
// overturn: each word passes two gates in series, and each gate compares it for itself.
// A host must read the status again after a signature, since a difference shows only once it is reached.
module dual_top #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1,
    parameter int RamAddrBits = 18  // with fewer, RAM repeats within its 256 KiB
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        host_req_i,    // as in soc_top
    input  logic        host_we_i,
    input  logic [17:2] host_addr_i,
    input  logic [31:0] host_wdata_i,
    output logic [31:0] host_rdata_o,  // STATUS_FAULT, unless both instances agree

    input  logic        start_i,
    input  logic [39:0] trigger_delay_i,
    output logic        busy_o,           // until both have finished
    output logic        trigger_o,
    output logic [39:0] cycles_o,
    output logic [ 1:0] halt_o,           // of either instance

    // Like the trigger and the cycle count, these are the first instance's.
    output logic         probe_begin_o,
    output logic         probe_end_o,
    output logic [ 31:0] probe_value_o,
    output logic [223:0] probe_adrs_o,
    output logic [ 31:0] probe_pc_o
);
  localparam logic [7:0] Offset = 8'(soc_map::DUAL_OFFSET);

  logic [7:0] delay_q;
  always_ff @(posedge clk_i) begin
    if (delay_q != 0) delay_q <= delay_q - 1;
    if (start_i && !busy_o) delay_q <= Offset;
    if (!rst_ni) delay_q <= 0;
  end

  logic [31:0] first_rdata, second_rdata, gated;
  logic [1:0] first_halt, second_halt;
  logic first_busy, second_busy;
  assign busy_o = first_busy || second_busy || delay_q != 0;
  assign halt_o = first_halt != 0 ? first_halt : second_halt;

  (* keep_hierarchy = "yes" *)
  soc_top #(
      .KeccakShares(KeccakShares),
      .Sha256      (Sha256),
      .Sha512      (Sha512),
      .RamAddrBits (RamAddrBits)
  ) u_first (
      .clk_i,
      .rst_ni,
      .host_req_i,
      .host_we_i,
      .host_addr_i,
      .host_wdata_i,
      .host_rdata_o(first_rdata),
      .start_i     (start_i && !busy_o),
      .trigger_delay_i,
      .busy_o      (first_busy),
      .trigger_o,
      .cycles_o,
      .halt_o      (first_halt),
      .probe_begin_o,
      .probe_end_o,
      .probe_value_o,
      .probe_adrs_o,
      .probe_pc_o
  );

  // verilator lint_off PINCONNECTEMPTY
  (* keep_hierarchy = "yes" *)
  soc_top #(
      .KeccakShares(KeccakShares),
      .Sha256      (Sha256),
      .Sha512      (Sha512),
      .RamAddrBits (RamAddrBits)
  ) u_second (
      .clk_i,
      .rst_ni,
      .host_req_i,
      .host_we_i,
      .host_addr_i,
      .host_wdata_i,
      .host_rdata_o (second_rdata),
      .start_i      (delay_q == 1),
      .trigger_delay_i,
      .busy_o       (second_busy),
      .trigger_o    (),
      .cycles_o     (),
      .halt_o       (second_halt),
      .probe_begin_o(),
      .probe_end_o  (),
      .probe_value_o(),
      .probe_adrs_o (),
      .probe_pc_o   ()
  );
  // verilator lint_on PINCONNECTEMPTY

  dual_gate u_inner_gate (
      .clk_i,
      .rst_ni,
      .read_i  (host_req_i && !host_we_i),
      .first_i (first_rdata),
      .second_i(second_rdata),
      .word_i  (first_rdata),
      .word_o  (gated)
  );

  dual_gate u_outer_gate (
      .clk_i,
      .rst_ni,
      .read_i  (host_req_i && !host_we_i),
      .first_i (first_rdata),
      .second_i(second_rdata),
      .word_i  (gated),
      .word_o  (host_rdata_o)
  );

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(second_keeps_offset, $rose(second_busy) && first_busy |-> cycles_o == 40'(Offset))
`endif
endmodule
