// The M extension, one bit a cycle on magnitudes: 35 cycles for any operands.
// `start_i` and `funct3_i` are held until `done_o`.
module cpu_muldiv (
    input  logic        clk_i,
    input  logic        rst_ni,
    input  logic        start_i,
    input  logic [ 2:0] funct3_i,
    input  logic [31:0] a_i,       // both operands are read in the first cycle only
    input  logic [31:0] b_i,
    output logic        done_o,    // for one cycle, with the result
    output logic [31:0] result_o
);
  localparam logic [5:0] Sign = 33, Done = 34;

  // {high_q, low_q} becomes the product, or the remainder and the quotient.
  logic [31:0] high_q, low_q, operand_q;
  logic [5:0] step_q;
  logic negate_q;

  logic divide, a_negative, b_negative, take_high;
  assign divide = funct3_i[2];
  assign a_negative = a_i[31] && (divide ? !funct3_i[0] : funct3_i[1] != funct3_i[0]);
  assign b_negative = b_i[31] && (divide ? !funct3_i[0] : funct3_i[1:0] == 1);
  assign take_high = divide ? funct3_i[1] : funct3_i[1:0] != 0;

  function automatic logic [31:0] flip(logic [31:0] value, logic invert, logic carry);
    flip = (value ^ {32{invert}}) + 32'(invert && carry);
  endfunction

  logic [33:0] sum;
  assign sum = (divide ? {1'b0, high_q, low_q[31]} : {2'b0, high_q})
             + (divide ? ~{2'b0, operand_q} : {2'b0, operand_q & {32{low_q[0]}}}) + 34'(divide);

  always_ff @(posedge clk_i) begin
    if (start_i) begin
      step_q <= done_o ? 0 : step_q + 1;
      if (step_q == 0) begin
        high_q <= 0;
        low_q <= flip(a_i, a_negative, 1'b1);
        operand_q <= flip(b_i, b_negative, 1'b1);
        // Division by zero gives all ones, whatever the signs.
        negate_q <= divide && take_high ? a_negative : a_negative != b_negative && b_i != 0;
      end else if (step_q >= Sign) begin
        low_q <= flip(take_high ? high_q : low_q, negate_q, divide || low_q == 0);
      end else if (divide) begin
        high_q <= sum[33] ? {high_q[30:0], low_q[31]} : sum[31:0];
        low_q  <= {low_q[30:0], !sum[33]};
      end else begin
        high_q <= sum[32:1];
        low_q  <= {sum[0], low_q[31:1]};
      end
    end
    if (!rst_ni) step_q <= 0;
  end

  assign done_o   = step_q == Done;
  assign result_o = low_q;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(no_step_is_skipped,
      rst_ni && start_i && !done_o |=> start_i && $stable(funct3_i) && step_q == $past(step_q) + 1)
`endif
endmodule
