// SHA-256's compression function at one round in `Cycles` cycles. Words are big-endian, and word 0 is in bits 31:0.
// The block comes in a word at a time, with `write_i`. With Ring = 1 the schedule is a ring, and else it shifts.
module sha256_unit #(
    parameter int Cycles = 1,
    parameter bit Ring = 0
) (
    input  logic         clk, rst_ni, write_i, start_i,
    input  logic [ 31:0] word_i,
    input  logic [255:0] hash_i,  // must stay as it is until `done_o`
    output logic         done_o,
    output logic [255:0] hash_o
);
  // FIPS 180-4, section 4.2.2: the first bits after the point in the cube root of a prime.
  function automatic logic [31:0] constant(int number);
    logic [127:0] root = 0, trial;
    int prime = 1;
    for (int found = -1; found < number;) begin
      bit composite = 0;
      prime++;
      for (int factor = 2; factor * factor <= prime; factor++) composite |= prime % factor == 0;
      if (!composite) found++;
    end
    for (int place = 35; place >= 0; place--) begin
      trial = root | 128'b1 << place;
      if (trial * trial * trial <= 128'(prime) << 96) root = trial;
    end
    return root[31:0];
  endfunction

  function automatic logic [31:0] turn(logic [31:0] word, int by);
    turn = word >> by | word << 32 - by;
  endfunction

  logic [31:0] k[64], w_q[16], a, b, c, d, e, f, g, h, low, high, next, first, sum_q;
  logic [255:0] work_q;
  logic [6:0] round_q;
  logic [3:0] at_q, at;
  logic half_q;

  for (genvar i = 0; i < 64; i++) begin : g_constant
    localparam logic [31:0] K = constant(i);
    assign k[i] = K;
  end

  assign {h, g, f, e, d, c, b, a} = work_q;
  assign at = Ring ? at_q : 0;
  assign {low, high} = {w_q[4'(at+1)], w_q[4'(at+14)]};
  assign next = w_q[at] + w_q[4'(at+9)] + (turn(low, 7) ^ turn(low, 18) ^ low >> 3)
      + (turn(high, 17) ^ turn(high, 19) ^ high >> 10);
  assign first = (Cycles == 1 ? h + k[round_q[5:0]] + w_q[at] : sum_q) + (e & f ^ ~e & g)
      + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25));
  assign done_o = round_q[6];
  for (genvar i = 0; i < 8; i++) assign hash_o[32*i+:32] = hash_i[32*i+:32] + work_q[32*i+:32];

  always_ff @(posedge clk)
    if (!rst_ni) begin
      {round_q, at_q, half_q} <= {7'd64, 5'd0};
    end else if (start_i) begin
      {round_q, work_q} <= {7'd0, hash_i};
    end else if (!done_o && Cycles == 2 && !half_q) begin
      {half_q, sum_q} <= {1'b1, h + k[round_q[5:0]] + w_q[at]};
    end else if (write_i || !done_o) begin
      {half_q, at_q} <= {1'b0, at_q + 4'd1};
      if (!Ring) for (int i = 0; i < 15; i++) w_q[i] <= w_q[i+1];
      w_q[Ring ? at_q : 15] <= done_o ? word_i : next;
      if (!done_o) begin
        round_q <= round_q + 1;
        work_q <= {g, f, e, d + first, c, b, a, first + (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + (a & b ^ a & c ^ b & c)};
      end
    end
endmodule
