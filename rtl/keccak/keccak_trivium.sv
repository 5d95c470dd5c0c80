// Trivium (De Canniere and Preneel), 64 steps a cycle. Bit 0 of `stream_o` is the earliest.
//
// Each register holds its oldest bit lowest, so the specification's tap k of a register of L bits is the
// slice [L - k +: 64]. K1 and IV1 are the top bits of their ports.
module keccak_trivium (
    input  logic        clk_i,
    input  logic        init_i,   // loads the key and IV; the caller counts the warm-up
    input  logic [79:0] key_i,
    input  logic [79:0] iv_i,
    input  logic        step_i,
    input  logic        mute_i,   // a step then gives zeros
    output logic [63:0] stream_o  // from the cycle after a step
);
  logic [ 92:0] a_q;
  logic [ 83:0] b_q;
  logic [110:0] c_q;
  logic [ 63:0] stream_q;

  logic [63:0] t1, t2, t3;
  assign t1 = a_q[93-66+:64] ^ a_q[63:0];
  assign t2 = b_q[84-69+:64] ^ b_q[63:0];
  assign t3 = c_q[111-66+:64] ^ c_q[63:0];

  always_ff @(posedge clk_i)
    if (init_i) begin
      a_q <= {key_i, 13'b0};
      b_q <= {iv_i, 4'b0};
      c_q <= 111'b111;
    end else if (step_i) begin
      a_q <= {t3 ^ (c_q[2+:64] & c_q[1+:64]) ^ a_q[93-69+:64], a_q[92:64]};
      b_q <= {t1 ^ (a_q[2+:64] & a_q[1+:64]) ^ b_q[84-78+:64], b_q[83:64]};
      c_q <= {t2 ^ (b_q[2+:64] & b_q[1+:64]) ^ c_q[111-87+:64], c_q[110:64]};
      stream_q <= mute_i ? 64'b0 : t1 ^ t2 ^ t3;
    end

  assign stream_o = stream_q;
endmodule
