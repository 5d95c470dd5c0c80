// A whole signer for shake:n=16,h=D*Hp,d=D,a=A,k=K, with no protection. K*A, (D-1)*Hp and Hp are at most 8.
//
// It is a stack machine: each hash call pops its inputs and pushes its output. A tree's leaves come in the order
// `selected ^ 0, 1, 2, ...`, so the signature leaves in its own order, one word with each pulse of `valid_o`.
// The inputs must stay as they are until `done_o`.
module toy_signer #(
    parameter int Hp = 1, D = 2, A = 2, K = 2,
    parameter bit Slow = 0  // plants a flaw: PRF_msg starts a cycle late if SK.prf is odd
) (
    input  logic         clk, rst_ni, start_i,
    input  logic [127:0] sk_seed_i, sk_prf_i, pk_seed_i, pk_root_i, opt_rand_i,
    input  logic [255:0] message_i,
    output logic         valid_o, done_o,
    output logic [127:0] word_o
);
  localparam logic [2:0] Idle = 0, PrfMsg = 1, HMsg = 2, Prf = 3, F = 4, H = 5, T = 6, Late = 7;

  logic [2:0] op_q;
  logic [127:0] stack_q[40], signed_q, top_word, out;
  logic [7:0] depth_q, md_q, tree_q, layer_q, count_q, height_q, chain_q, step_q;
  logic [15:0] path_q;
  logic [11:0] checksum_q;
  logic fors_q;

  // What the present call hashes.
  logic [7:0] leaf, base, pops, kind, keypair, height, head_lanes, lanes, lane_q, popped, made;
  logic [15:0] index, tree;
  logic [3:0] digit;
  logic [639:0] head;
  logic [63:0] lane;

  assign leaf = count_q ^ (fors_q ? md_q >> 8 - A : path_q[7:0] % 8'(1 << Hp));
  assign tree = path_q >> Hp;
  assign digit = chain_q < 32 ? signed_q[7'({chain_q ^ 8'd1, 2'b0})+:4] : checksum_q[4'({8'd34 - chain_q, 2'b0})+:4];
  assign pops = op_q == F ? 1 : op_q == H ? 2 : op_q != T ? 0 : fors_q ? 8'(K) : 35;
  assign base = depth_q - pops;

  always_comb begin
    if (fors_q) begin
      kind = op_q == Prf ? 6 : op_q == T ? 4 : 3;
      keypair = path_q[7:0] % 8'(1 << Hp);
      height = 0;
      index = op_q == T ? 0 : 16'(tree_q) << A | 16'(leaf);
    end else begin
      kind = op_q == Prf ? 5 : op_q == T ? 1 : op_q == H ? 2 : 0;
      keypair = op_q == H ? 0 : leaf;
      height = op_q == T ? 0 : chain_q;
      index = op_q == F ? 16'(step_q) : op_q == H ? 16'(leaf) : 0;
    end
    if (op_q == H) {height, index} = {height_q + 8'd1, index >> height_q + 8'd1};
    head = {128'b0, sk_seed_i, index[7:0], index[15:8], 16'b0, height, 24'b0, keypair, 24'b0, kind, 24'b0,
            tree[7:0], tree[15:8], 80'b0, layer_q, 24'b0, pk_seed_i};
    if (op_q == PrfMsg) head = {128'b0, message_i, opt_rand_i, sk_prf_i};
    if (op_q == HMsg) head = {message_i, pk_root_i, pk_seed_i, signed_q};
  end

  assign head_lanes = op_q == HMsg ? 10 : pops == 0 ? 8 : 6;
  assign lanes = head_lanes + 2 * pops;
  assign popped = (lane_q - 6) / 2 ^ 8'(op_q == H && !leaf[height_q[2:0]]);
  assign top_word = stack_q[6'(base + popped)];
  assign lane = lane_q == lanes ? 64'h1f : lane_q < head_lanes ? head[{lane_q[3:0], 6'b0}+:64]
      : top_word[{lane_q[0], 6'b0}+:64];

  // The sponge takes a lane in each cycle, and then makes a round in each.
  logic [1599:0] state_q, state_d;
  logic [7:0] lfsr_q, lfsr_d;
  logic [4:0] at_q, rounds_q;
  logic hashing, finished;

  assign hashing = op_q != Idle && op_q != Late;
  assign finished = hashing && rounds_q == 0 && lane_q > lanes;
  assign out = state_q[127:0];

  prf_round u_round (.state_i(state_q), .lfsr_i(lfsr_q), .state_o(state_d), .lfsr_o(lfsr_d));

  always_ff @(posedge clk)
    if (!hashing || finished) begin
      {state_q, lane_q, at_q, rounds_q} <= 0;
    end else if (rounds_q != 0) begin
      {state_q, lfsr_q, rounds_q} <= {state_d, lfsr_d, rounds_q - 5'd1};
    end else begin
      for (int i = 0; i < 17; i++)
        state_q[64*i+:64] <= state_q[64*i+:64] ^ (at_q == 5'(i) ? lane : 0) ^ {i == 16 && lane_q == lanes, 63'b0};
      {lane_q, at_q} <= {lane_q + 8'd1, at_q + 5'd1};
      if (at_q == 16 || lane_q == lanes) {at_q, rounds_q, lfsr_q} <= {5'd0, 5'd24, 8'd1};
    end

  // What follows each call.
  logic is_node, shown;

  assign is_node = op_q == H || op_q == (fors_q ? F : T);
  assign made = op_q == H ? height_q + 1 : 0;
  assign shown = is_node ? count_q >> made == 1 : op_q == PrfMsg || count_q == 0
      && (op_q == Prf && (fors_q || digit == 0) || op_q == F && 8'(digit) == step_q + 1);
  assign done_o = op_q == Idle;

  always_ff @(posedge clk) begin
    valid_o <= finished && shown;
    if (finished && shown) word_o <= out;
    if (finished) stack_q[base[5:0]] <= out;
    if (!rst_ni) begin
      op_q <= Idle;
    end else if (!hashing) begin
      if (start_i || op_q == Late) op_q <= op_q == Idle && Slow && sk_prf_i[0] ? Late : PrfMsg;
      {depth_q, tree_q, layer_q, count_q, chain_q} <= 0;
    end else if (finished) begin
      depth_q <= base + 1;
      op_q <= Prf;
      if (op_q == PrfMsg) begin
        {op_q, signed_q, depth_q} <= {HMsg, out, 8'd0};
      end else if (op_q == HMsg) begin
        {fors_q, md_q, depth_q} <= {1'b1, out[7:0], 8'd0};
        path_q <= 16'(out[15:8]) % 16'(1 << (D - 1) * Hp) << Hp | 16'(out[23:16]) % 16'(1 << Hp);
      end else if (op_q == Prf) begin
        {op_q, step_q} <= {F, 8'd0};
        if (chain_q < 32) checksum_q <= (chain_q == 0 ? 0 : checksum_q) + 12'd15 - 12'(digit);
      end else if (op_q == F && !fors_q) begin
        if (step_q != 14) {op_q, step_q} <= {F, step_q + 8'd1};
        else if (chain_q != 34) chain_q <= chain_q + 1;
        else {op_q, chain_q} <= {T, 8'd0};
      end else if (!is_node) begin
        {fors_q, signed_q, depth_q} <= {1'b0, out, 8'd0};
      end else if (made != 8'(fors_q ? A : Hp)) begin
        if (count_q[made[2:0]]) {op_q, height_q} <= {H, made};
        else count_q <= count_q + 1;
      end else if (fors_q) begin
        {count_q, tree_q, md_q} <= {8'd0, tree_q + 8'd1, md_q << A};
        if (tree_q == 8'(K - 1)) op_q <= T;
      end else begin
        {count_q, depth_q, layer_q, path_q, signed_q} <= {16'd0, layer_q + 8'd1, path_q >> Hp, out};
        if (layer_q == 8'(D - 1)) op_q <= Idle;
      end
    end
  end
endmodule
