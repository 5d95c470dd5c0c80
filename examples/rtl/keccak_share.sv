// One share of the state of keccak.sv. It sees the other share only in `product_q`, under a fresh mask.
module keccak_share #(
    parameter bit First = 1  // this share takes the constants
) (
    input  logic          clk,
    input  logic          start_i,
    input  logic          busy_i,
    input  logic          multiply_i,
    input  logic          first_i,
    input  logic          last_i,
    input  logic [  63:0] constant_i,
    input  logic [1599:0] block_i,
    input  logic [1599:0] rand_i,
    input  logic [1599:0] other_i,
    output logic [1599:0] state_o
);
  // FIPS 202, algorithm 2.
  function automatic int rho(int lane);
    int x, y, old_x;
    x   = 1;
    y   = 0;
    rho = 0;
    for (int t = 0; t < 24; t++) begin
      if (x + 5 * y == lane) rho = (t + 1) * (t + 2) / 2 % 64;
      old_x = x;
      x = y;
      y = (2 * old_x + 3 * y) % 5;
    end
  endfunction

  logic [1599:0] chi, mixed;
  logic [319:0] parity;

  assign parity = chi[0+:320] ^ chi[320+:320] ^ chi[640+:320] ^ chi[960+:320] ^ chi[1280+:320];

  for (genvar i = 0; i < 25; i++) begin : g_lane
    localparam int X = i % 5, Y = i / 5, Turn = rho(i);
    localparam int Next = 64 * (5 * Y + (X + 1) % 5), Far = 64 * (5 * Y + (X + 2) % 5);
    logic [63:0] lane_q, product_q, own, right, theta;

    assign own = (state_o[Next+:64] ^ {64{First}}) & state_o[Far+:64];
    assign chi[64*i+:64] = first_i ? lane_q : lane_q ^ own ^ product_q ^ (First && i == 0 ? constant_i : 64'b0);
    assign right = parity[64*((X+1)%5)+:64];
    assign theta = chi[64*i+:64] ^ parity[64*((X+4)%5)+:64] ^ {right[62:0], right[63]};
    assign mixed[64*(Y+5*((2*X+3*Y)%5))+:64] = theta << Turn | theta >> (64 - Turn) % 64;
    assign state_o[64*i+:64] = lane_q;

    always_ff @(posedge clk)
      if (start_i) lane_q <= block_i[64*i+:64];
      else if (busy_i && multiply_i)
        product_q <= (state_o[Next+:64] ^ {64{First}}) & other_i[Far+:64] ^ rand_i[64*i+:64];
      else if (busy_i) lane_q <= last_i ? chi[64*i+:64] : mixed[64*i+:64];
  end
endmodule
