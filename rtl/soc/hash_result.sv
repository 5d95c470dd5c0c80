// The two values that a command hands to the firmware: its last output, and the tapped one.
//
// These registers are the masked target's only recombination points. They read the cores' staging registers,
// which take nothing but values that are about to be published.
// At `finish_i` the staging register still holds the tapped value; one cycle later it holds the last output.
module hash_result (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         on_keccak_i,      // which core's staging register to publish
    input  logic [255:0] keccak_staged_i,  // the XOR of its shares
    input  logic [255:0] sha2_staged_i,
    input  logic         finish_i,         // a command ends; only while `free_o`
    input  logic         tapped_i,         // it has a tap,
    input  logic         tap_is_last_i,    // which is its last output
    output logic         free_o,
    output logic         full_o,           // from two cycles after `finish_i` until word 0 is read
    input  logic         read_i,
    input  logic [  3:0] word_i,           // 0 to 7: the result; 8 to 15: the tap
    output logic [ 31:0] rdata_o           // in the same cycle
);
  logic [255:0] result_q, tap_q;
  logic publish_q, publish_tap_q, from_keccak_q, full_q;

  always_ff @(posedge clk_i) begin
    publish_q <= finish_i;
    publish_tap_q <= finish_i && tap_is_last_i;
    from_keccak_q <= on_keccak_i;
    if (publish_q) result_q <= from_keccak_q ? keccak_staged_i : sha2_staged_i;
    if (publish_tap_q || (finish_i && tapped_i)) tap_q <= from_keccak_q ? keccak_staged_i : sha2_staged_i;
    if (read_i && word_i == 0) full_q <= 1'b0;
    if (publish_q) full_q <= 1'b1;
    if (!rst_ni) begin
      publish_q <= 1'b0;
      full_q <= 1'b0;
    end
  end

  assign free_o  = !full_q && !publish_q;
  assign full_o  = full_q;
  assign rdata_o = word_i[3] ? tap_q[32*word_i[2:0]+:32] : result_q[32*word_i[2:0]+:32];

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(result_is_kept, rst_ni && full_o |=> $stable({result_q, tap_q}))
`endif
endmodule
