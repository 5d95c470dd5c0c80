// A fixed-against-random test of remask: each rise of `trigger` is one trace, and `is_random` is its class.
module tb;
  parameter Flawed = 1;
  parameter Traces = 2000;

  reg clk = 0, start = 0, trigger = 0, is_random = 0;
  reg [15:0] share0 = 0, share1 = 0, fresh = 0, secret = 0;
  reg [8*256-1:0] file;
  reg [31:0] state = 1;

  // The simulators' own generators differ. This one gives the same waveform in all.
  task draw(output [15:0] value);
    reg [31:0] mixed;
    begin
      state = state + 32'h9e3779b9;
      mixed = (state ^ (state >> 16)) * 32'h85ebca6b;
      mixed = (mixed ^ (mixed >> 13)) * 32'hc2b2ae35;
      value = mixed[31:16];
    end
  endtask

  task operate(input [15:0] value);
    begin
      draw(share0);
      draw(fresh);
      share1 = share0 ^ value;
      start  = 1;
      @(negedge clk) start = 0;
      repeat (3) @(negedge clk);
    end
  endtask

  remask #(.Flawed(Flawed)) dut (
      .clk_i   (clk),
      .start_i (start),
      .share0_i(share0),
      .share1_i(share1),
      .random_i(fresh),
      .share0_o(),
      .share1_o()
  );

  always #5 clk = !clk;

  initial begin
    if (!$value$plusargs("dump=%s", file)) file = "remask.vcd";
    $dumpfile(file);
    $dumpvars(0, tb);
    @(negedge clk);
    repeat (Traces) begin
      // The registers first get a fresh sharing of 0, so that no trace depends on the one before.
      operate(16'h0000);
      draw(secret);
      is_random = secret[15];
      draw(secret);
      trigger = 1;
      operate(is_random ? secret : 16'h0000);
      trigger = 0;
    end
    @(negedge clk) $finish;
  end
endmodule
