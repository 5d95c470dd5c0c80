// Takes a secret in two Boolean shares, refreshes the masks, and passes it on two cycles later.
//
// With Flawed = 1, one register holds first share 0 and then share 1. Each value is random, but the bits that
// toggle between them are those of the secret.
module remask #(
    parameter Flawed = 0
) (
    input  wire        clk_i,
    input  wire        start_i,
    input  wire [15:0] share0_i,
    input  wire [15:0] share1_i,
    input  wire [15:0] random_i,
    output reg  [15:0] share0_o = 0,
    output reg  [15:0] share1_o = 0
);
  reg        busy_q = 0;
  reg [15:0] first_q = 0;
  reg [15:0] second_q = 0;

  always @(posedge clk_i) begin
    busy_q <= start_i;
    if (start_i) begin
      first_q  <= share0_i ^ random_i;
      second_q <= share1_i ^ random_i;
    end else if (busy_q) begin
      share0_o <= first_q;
      share1_o <= second_q;
      if (Flawed != 0) first_q <= second_q;
    end
  end
endmodule
