// The PRF of the SHAKE sets, SHAKE256(PK.seed || ADRS || SK.seed), at one round a cycle and with no protection.
// Byte 0 of a string is in bits 7:0. `done_o` rises 24 cycles after the edge that takes `start_i`.
module prf_unit #(
    parameter int N = 16  // the bytes of a seed
) (
    input  logic           clk,
    input  logic           rst_ni,
    input  logic           start_i,
    input  logic [8*N-1:0] sk_seed_i,
    input  logic [8*N-1:0] pk_seed_i,
    input  logic [  255:0] address_i,
    output logic           done_o,
    output logic [8*N-1:0] prf_o
);
  logic [1599:0] state_q, state_d;
  logic [7:0] lfsr_q, lfsr_d;
  logic [5:0] round_q;  // counts from 8 up to 32, so that its top bit ends the 24 rounds

  assign done_o = round_q[5];
  assign prf_o  = state_q[8*N-1:0];

  prf_round u_round (
      .state_i(state_q),
      .lfsr_i (lfsr_q),
      .state_o(state_d),
      .lfsr_o (lfsr_d)
  );

  always_ff @(posedge clk or negedge rst_ni)
    if (!rst_ni) round_q <= 32;
    else if (start_i) round_q <= 8;
    else if (!done_o) round_q <= round_q + 1;

  always_ff @(posedge clk)
    if (start_i) begin
      state_q <= {512'b0, 8'h80, {(102 - 2 * N) {8'h00}}, 8'h1f, sk_seed_i, address_i, pk_seed_i};
      lfsr_q  <= 1;
    end else if (!done_o) begin
      state_q <= state_d;
      lfsr_q  <= lfsr_d;
    end
endmodule
