// Lets a word through to the host only if both instances have just read the same one.
//
// At any other time, and from the first difference until reset, the host sees STATUS_FAULT instead.
// `read_i` is the host's request; the instances answer it two cycles later.
(* keep_hierarchy = "yes" *)
module dual_gate (
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        read_i,
    input  logic [31:0] first_i,   // the two instances' read data
    input  logic [31:0] second_i,
    input  logic [31:0] word_i,    // what to let through: `first_i`, or the previous gate's output
    output logic [31:0] word_o     // in the same cycle
);
  (* dont_touch = "true" *) logic [1:0] reading_q;
  (* dont_touch = "true" *) logic alarm_q;

  logic agree;
  assign agree = first_i == second_i;

  always_ff @(posedge clk_i) begin
    reading_q <= {reading_q[0], read_i};
    if (reading_q[1] && !agree) alarm_q <= 1'b1;
    if (!rst_ni) alarm_q <= 1'b0;
  end

  assign word_o = reading_q[1] && agree && !alarm_q ? word_i : soc_map::STATUS_FAULT;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(only_agreed_words_pass, word_o != soc_map::STATUS_FAULT |-> $past(read_i, 2) && first_i == second_i)
  `ASSERT(alarm_is_final,
      rst_ni && (alarm_q || ($past(read_i, 2) && first_i != second_i)) |=> alarm_q && word_o == soc_map::STATUS_FAULT)
`endif
endmodule
