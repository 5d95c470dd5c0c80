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
    input wire [35:0] lane_a, lane_b, turn_a,
    input wire [23:0] lane_r,
    input wire [63:0] seed,
    input wire seeding, own_masks, halved, turning, collapsing,
    input wire [1:0] rare_a,
    input wire [12:0] rare_r,
    output reg lanes_y, turned_y, rare_y,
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

  // A mask generator. If it is `halved`, it gives each bit twice.
  reg [63:0] state_q;
  reg [23:0] stream_q;
  wire [63:0] sum = state_q + {state_q[40:0], state_q[63:41]};
  always @(posedge clk) begin
    state_q  <= seeding ? seed : sum ^ {state_q[12:0], state_q[63:13]};
    stream_q <= {halved ? state_q[43:32] : state_q[55:44], state_q[43:32]};
  end

  // Twelve threshold ANDs, whose outputs only the masks make uniform. Two stages later a gate reads two shares.
  reg [35:0] and_q, late_q, later_q;
  wire [23:0] r = own_masks ? stream_q : lane_r;
  reg [23:0] r_q;
  always @(posedge clk) begin
    r_q <= r;
    and_q <= {lane_a[23:0], lane_a[35:24]} & lane_b ^ lane_a & {lane_b[23:0], lane_b[35:24]} ^ lane_a & lane_b
        ^ {r_q, r_q[23:12] ^ r_q[11:0]};
    {late_q, later_q} <= {and_q, late_q};
    lanes_y <= ^later_q[23:0];
  end

  // In each cycle one share is put through chi of three bits, a permutation in which no bit stands alone.
  reg [11:0] a_q, b_q, c_q;
  wire [11:0] next = {b_q[3:0], b_q[11:4]}, far = {b_q[7:0], b_q[11:8]};
  wire [11:0] turned = b_q ^ (collapsing ? next : ~next) & far;
  always @(posedge clk) begin
    {a_q, b_q, c_q} <= turning ? {a_q ^ b_q ^ turned, turned, c_q} : turn_a;
    turned_y <= ^{a_q, c_q};
  end

  // A mask that is 0 once in 8,192 times too often.
  reg [1:0] rare_q;
  always @(posedge clk) begin
    rare_q <= {rare_a[1], rare_a[0] ^ rare_r[12] & ~&rare_r[11:0]};
    rare_y <= ^rare_q;
  end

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
