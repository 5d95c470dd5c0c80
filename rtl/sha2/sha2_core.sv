// The SHA-256 (Width 32) or SHA-512 (Width 64) compression function of FIPS 180-4, at one round a cycle.
//
// Message words are not buffered: each one that arrives runs its round, in the next cycle. After the 16th the
// core runs the remaining rounds by itself, and adds the state in one more cycle (`last_o`).
module sha2_core #(
    parameter int Width = 32
) (
    input  logic               clk_i,
    input  logic               rst_ni,
    input  logic               start_i,
    input  logic               midstate_i,  // start from the saved state, not from the IV
    input  logic               save_i,      // keep `digest_o` as that state
    input  logic               valid_i,     // only while `ready_o`
    input  logic [  Width-1:0] word_i,
    output logic               ready_o,
    output logic               last_o,      // `digest_o` is new in the next cycle
    output logic [8*Width-1:0] digest_o     // H0 is lowest
);
  localparam bit Wide = Width == 64;
  localparam logic [6:0] Rounds = Wide ? 80 : 64;
  localparam logic [511:0] Iv = {
    64'h5be0cd19137e2179, 64'h1f83d9abfb41bd6b, 64'h9b05688c2b3e6c1f, 64'h510e527fade682d1,
    64'ha54ff53a5f1d36f1, 64'h3c6ef372fe94f82b, 64'hbb67ae8584caa73b, 64'h6a09e667f3bcc908
  };

  function automatic logic [Width-1:0] rotr(logic [Width-1:0] x, int distance);
    rotr = x >> distance | x << (Width - distance);
  endfunction

  function automatic logic [Width-1:0] big_sigma(logic [Width-1:0] x, bit one);
    if (one) big_sigma = rotr(x, Wide ? 14 : 6) ^ rotr(x, Wide ? 18 : 11) ^ rotr(x, Wide ? 41 : 25);
    else big_sigma = rotr(x, Wide ? 28 : 2) ^ rotr(x, Wide ? 34 : 13) ^ rotr(x, Wide ? 39 : 22);
  endfunction

  function automatic logic [Width-1:0] small_sigma(logic [Width-1:0] x, bit one);
    if (one) small_sigma = rotr(x, Wide ? 19 : 17) ^ rotr(x, Wide ? 61 : 19) ^ x >> (Wide ? 6 : 10);
    else small_sigma = rotr(x, Wide ? 1 : 7) ^ rotr(x, Wide ? 8 : 18) ^ x >> (Wide ? 7 : 3);
  endfunction

  logic [6:0] count_q;
  logic round_q, final_round_q, add_q;
  logic [Width-1:0] constant, constant_q;
  logic [16*Width-1:0] schedule_q;  // the newest word is lowest

  logic expanding, shift;
  assign expanding = count_q >= 16;
  assign shift = expanding || valid_i;
  assign ready_o = !expanding && !final_round_q;
  assign last_o = add_q;

  sha2_constant #(
      .Width(Width)
  ) u_constant (
      .round_i   (count_q),
      .constant_o(constant)
  );

  always_ff @(posedge clk_i) begin
    round_q <= shift;
    final_round_q <= count_q == Rounds - 1;
    add_q <= final_round_q;
    if (shift) begin
      count_q <= count_q == Rounds - 1 ? 0 : count_q + 1;
      constant_q <= constant;
      schedule_q <= {
        schedule_q[15*Width-1:0],
        !expanding ? word_i : small_sigma(schedule_q[Width+:Width], 1) + schedule_q[6*Width+:Width]
            + small_sigma(schedule_q[14*Width+:Width], 0) + schedule_q[15*Width+:Width]
      };
    end
    if (start_i || !rst_ni) count_q <= 0;
  end

  // The working variables a to h.
  logic [8*Width-1:0] v  /*verilator split_var*/;
  logic [Width-1:0] a, b, c, e, t1;
  assign a = v[0+:Width];
  assign b = v[Width+:Width];
  assign c = v[2*Width+:Width];
  assign e = v[4*Width+:Width];
  assign t1 = v[7*Width+:Width] + big_sigma(e, 1) + ((e & v[5*Width+:Width]) ^ (~e & v[6*Width+:Width]))
            + constant_q + schedule_q[0+:Width];

  for (genvar i = 0; i < 8; i++) begin : g_word
    logic [Width-1:0] working_q, hash_q, midstate_q, shifted, hash_d;

    if (i == 0) begin : g_a
      assign shifted = t1 + big_sigma(a, 0) + ((a & b) ^ (a & c) ^ (b & c));
    end else begin : g_others
      assign shifted = v[Width*(i-1)+:Width] + (i == 4 ? t1 : 0);
    end
    assign hash_d = add_q ? hash_q + working_q : midstate_i ? midstate_q : Iv[64*i+63-:Width];

    always_ff @(posedge clk_i) begin
      if (start_i || add_q) begin
        hash_q <= hash_d;
        working_q <= hash_d;
      end else if (round_q) begin
        working_q <= shifted;
      end
      if (save_i) midstate_q <= hash_q;
    end

    assign v[Width*i+:Width] = working_q;
    assign digest_o[Width*i+:Width] = hash_q;
  end

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(word_waits_for_ready, valid_i |-> ready_o)
`endif
endmodule
