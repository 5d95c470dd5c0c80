// Keeps the host and a faulted core apart, in the builds that sign twice.
//
// The firmware's first write to REG_VOUCH seals the SoC until reset. From then on:
//
// - The core can store a word to the mailbox only if it has just vouched for that word, or the word is zero.
//   Any other store halts it. So a stray pointer or jump hands the host nothing.
// - The host reaches only the mailbox, and its read data is zero but for the answers to its own reads.
//
// Each flag is held twice, so that one flip opens nothing. Nothing here adds a cycle.
module soc_seal (
    input logic clk_i,
    input logic rst_ni,

    input  logic        vouch_i,   // the core writes REG_VOUCH
    input  logic        store_i,   // its instruction is a store to RAM,
    input  logic        taken_i,   // which takes place at this edge
    input  logic [17:2] addr_i,
    input  logic [31:0] wdata_i,
    output logic        refused_o, // in the same cycle

    input  logic        host_req_i,    // the host's request, in the cycle in which it meets the RAM
    input  logic        host_we_i,
    input  logic [17:2] host_addr_i,
    output logic        host_req_o,
    input  logic [31:0] ram_rdata_i,
    output logic [31:0] host_rdata_o
);
  localparam logic [17:2] Mailbox = 16'(soc_map::MAILBOX_BASE >> 2);

  (* dont_touch = "true" *) logic [1:0] sealed_q;
  (* dont_touch = "true" *) logic [1:0] answering_q;
  logic [31:0] vouched_q;

  logic sealed, publishes;
  assign sealed = sealed_q != 0;
  assign publishes = store_i && addr_i >= Mailbox;

  always_ff @(posedge clk_i) begin
    sealed_q <= {2{rst_ni && (sealed || vouch_i)}};
    answering_q <= {2{host_req_o && !host_we_i}};
    if (vouch_i) vouched_q <= wdata_i;
    else if (publishes && taken_i) vouched_q <= 0;
  end

  assign refused_o = sealed && publishes && wdata_i != vouched_q;
  assign host_req_o = host_req_i && (!sealed || host_addr_i >= Mailbox);
  assign host_rdata_o = !sealed || answering_q == 2'b11 ? ram_rdata_i : 0;
endmodule
