// Shift and add, which stops as soon as no bit of `a` is left. So its time gives away the length of `a`.
module multiplier (
    input             clk,
    input             start,
    input      [15:0] a,
    input      [15:0] b,
    output            done,
    output reg [31:0] product
);
  reg [15:0] left;
  reg [31:0] addend;

  assign done = left == 0;

  always @(posedge clk)
    if (start) {left, addend, product} <= {a, 16'b0, b, 32'b0};
    else if (!done) {left, addend, product} <= {left >> 1, addend << 1, left[0] ? product + addend : product};
endmodule
