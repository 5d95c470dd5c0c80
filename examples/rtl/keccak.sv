// The first 128 bits of SHAKE256(key || nonce), in two Boolean shares. Byte 0 of a string is in bits 7:0.
//
// A round takes two cycles. In the first, the products that mix the shares are masked and stored, as in
// domain-oriented masking. In the second, each share finishes chi alone, and goes through the next theta, rho
// and pi. `done_o` rises 49 cycles after the edge that takes `start_i`.
module keccak #(
    parameter int NonceBits  = 64,
    parameter bit NonceFirst = 0,   // hashes nonce || key instead, as the PRF of SLH-DSA does
    parameter bit Careless   = 0    // plants a flaw: the key's shares follow each other through one register
) (
    input  logic                 clk,
    input  logic                 rst_ni,
    input  logic                 start_i,
    input  logic [        127:0] key0_i,
    input  logic [        127:0] key1_i,
    input  logic [NonceBits-1:0] nonce_i,
    input  logic [       1599:0] rand_i,   // fresh in each cycle
    output logic                 done_o,
    output logic [        127:0] out0_o,
    output logic [        127:0] out1_o
);
  logic busy_q, multiply_q, first_q, last;
  logic [4:0] round_q;
  logic [7:0] lfsr_q, lfsr_d;
  logic [63:0] constant;

  assign last = round_q == 23;

  // FIPS 202, algorithm 5.
  always_comb begin
    constant = 0;
    lfsr_d   = lfsr_q;
    for (int j = 0; j < 7; j++) begin
      constant[(1<<j)-1] = lfsr_d[0];
      lfsr_d = {lfsr_d[6:0], 1'b0} ^ (lfsr_d[7] ? 8'h71 : 8'h00);
    end
  end

  always_ff @(posedge clk or negedge rst_ni)
    if (!rst_ni) begin
      {busy_q, multiply_q, first_q, done_o, round_q, lfsr_q} <= 0;
    end else if (start_i) begin
      {busy_q, multiply_q, first_q, done_o, round_q, lfsr_q} <= {4'b1010, 5'd0, 8'd1};
    end else if (busy_q) begin
      first_q <= 0;
      multiply_q <= !multiply_q;
      if (!multiply_q && !first_q) {busy_q, done_o, round_q, lfsr_q} <= {!last, last, round_q + 5'd1, lfsr_d};
    end

  logic [3199:0] block, state;

  assign block[0+:1600] = {
    512'b0, 8'h80, {(944 - NonceBits) {1'b0}}, 8'h1f, NonceFirst ? {key0_i, nonce_i} : {nonce_i, key0_i}
  };
  assign block[1600+:1600] = {1472'b0, key1_i} << (NonceFirst ? NonceBits : 0);
  assign out0_o = state[0+:128];
  assign out1_o = state[1600+:128];

  for (genvar s = 0; s < 2; s++) begin : g_share
    keccak_share #(
        .First(s == 0)
    ) u_share (
        .clk,
        .start_i,
        .rand_i,
        .busy_i    (busy_q),
        .multiply_i(multiply_q),
        .first_i   (first_q),
        .last_i    (last),
        .constant_i(constant),
        .block_i   (block[1600*s+:1600]),
        .other_i   (state[1600*(1-s)+:1600]),
        .state_o   (state[1600*s+:1600])
    );
  end

  if (Careless) begin : g_careless
    /* verilator lint_off UNUSEDSIGNAL */
    logic [127:0] bus_q;
    always_ff @(posedge clk) bus_q <= start_i ? key0_i : key1_i;
  end
endmodule
