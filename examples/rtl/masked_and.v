// Eight AND gates on two Boolean shares each, in domain-oriented masking.
//
// The products that mix the shares are masked, and must then be stored. With Glitchy = 1 they go straight on
// into the sum. Every settled value is as random as before, but on its way the sum depends on both shares of b.
module masked_and #(
    parameter Glitchy = 0
) (
    input  wire       clk,
    input  wire [7:0] a0,
    input  wire [7:0] a1,
    input  wire [7:0] b0,
    input  wire [7:0] b1,
    input  wire [7:0] mask,
    output wire [7:0] y0,
    output wire [7:0] y1
);
  reg [7:0] own0_q, own1_q, mixed0_q, mixed1_q;
  wire [7:0] mixed0 = a0 & b1 ^ mask;
  wire [7:0] mixed1 = a1 & b0 ^ mask;

  always @(posedge clk) begin
    own0_q   <= Glitchy != 0 ? a0 & b0 ^ mixed0 : a0 & b0;
    own1_q   <= Glitchy != 0 ? a1 & b1 ^ mixed1 : a1 & b1;
    mixed0_q <= Glitchy != 0 ? 8'd0 : mixed0;
    mixed1_q <= Glitchy != 0 ? 8'd0 : mixed1;
  end

  assign y0 = own0_q ^ mixed0_q;
  assign y1 = own1_q ^ mixed1_q;
endmodule
