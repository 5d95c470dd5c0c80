// Textbook gadgets side by side, each with ports of its own. A driver feeds one of them.
module gadgets (
    input wire clk,
    input wire [2:0] ti_a, ti_b, two_a, two_b, two_r,
    input wire [1:0] race_a, race_r, chain_a, chain_b, reuse_a, reuse_b, reuse_c,
    input wire chain_r, reuse_r, bus, reveal,
    input wire [1:0] shown,
    input wire [39:0] wide,
    input wire [1:0] deep_a, deep_b,
    input wire deep_r, deep_go,
    input wire [63:0] tangle,
    input wire [7:0] word,
    output reg [2:0] ti_q,
    output wire [2:0] two_y,
    output reg chain_q, bus_q, result_q, wide_q, deep_q, tangle_q,
    output wire reuse_y, race_y,
    output wire [7:0] word_y,
    output wire alarm_n
);
  // Threshold implementation: no output sees all shares.
  always @(posedge clk)
    ti_q <= {ti_a[1:0], ti_a[2]} & ti_b ^ ti_a & {ti_b[1:0], ti_b[2]} ^ ti_a & ti_b;

  // Domain-oriented masking of second order.
  second_order u_two (clk, two_a, two_b, two_r, two_y);

  // Every settled value is masked, but both shares reach the last gate before the mask does.
  assign race_y = (race_a[0] ^ (race_r[0] ^ race_r[1])) ^ ~race_a[1];

  // Trichina's gate: each settled value is masked, in this order of the sums.
  always @(posedge clk)
    chain_q <= (((chain_r ^ chain_a[0] & chain_b[0]) ^ chain_a[0] & chain_b[1]) ^ chain_a[1] & chain_b[0])
        ^ chain_a[1] & chain_b[1];

  // Two products under one mask.
  reg [1:0] reuse_q;
  always @(posedge clk) reuse_q <= {reuse_a[0] & reuse_b[1] ^ reuse_r, reuse_c[0] & reuse_b[0] ^ reuse_r};
  assign reuse_y = ^reuse_q;

  always @(posedge clk) bus_q <= bus;

  reg [1:0] staged_q;
  always @(posedge clk) begin
    staged_q <= shown;
    if (reveal) result_q <= ^staged_q;
  end

  // Cones that are too large for a table.
  reg [39:0] held_q;
  always @(posedge clk) held_q <= wide;
  always @(posedge clk) wide_q <= &held_q;

  reg product_q, share_q;
  always @(posedge clk) begin
    product_q <= deep_a[0] & deep_b[0] ^ deep_r & deep_go ^ deep_b[1] & deep_a[1];
    share_q <= deep_a[0] ^ deep_a[1] ^ deep_r;
    deep_q <= ^{product_q, held_q};
  end

  reg [31:0] knots_q;
  always @(posedge clk) knots_q <= tangle[31:0] & tangle[63:32] ^ {tangle[30:0], tangle[31]} & {tangle[32], tangle[63:33]};
  always @(posedge clk) tangle_q <= ^knots_q;

  // A register with a copy, which a fault in either gives away.
  reg [7:0] first_q, copy_q, out_q;
  always @(posedge clk) {first_q, copy_q, out_q} <= {word, ~word, first_q};
  assign alarm_n = first_q == ~copy_q || first_q == 0 && copy_q == 0;
  assign word_y = out_q;
endmodule

module second_order (input wire clk, input wire [2:0] a, b, r, output wire [2:0] y);
  reg [2:0] own_q, left_q, right_q;
  always @(posedge clk) begin
    own_q <= a & b;
    left_q <= a & {b[0], b[2:1]} ^ r;
    right_q <= a & {b[1:0], b[2]} ^ {r[1:0], r[2]};
  end
  assign y = own_q ^ left_q ^ right_q;
endmodule
