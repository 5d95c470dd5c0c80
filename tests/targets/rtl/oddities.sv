// What real designs have, under names that follow no convention, and with lint warnings.
interface link;
  logic [7:0] word;
endinterface

module sender (input clock, input [7:0] in, link to);
  always @(posedge clock) to.word <= in;
endmodule

module oddities
  import oddities_types::*;
#(parameter Mask = 0) (
    input clock, slow, gate, stop,
    input [7:0] in,
    input [69:0] pair[2],
    input [3:0] delay,
    output [69:0] swapped[2],
    output [7:0] looked_up,
    output ready
);
  reg [7:0] Falling, open, gated, counted, scratch, wired, other, table_[256], \odd.name ;
  reg [69:0] kept[2];
  reg [3:0] left = 0;
  halves both;
  wire gated_clock = clock & gate;
  link bus ();

  sender out (clock, in, bus);
  initial $readmemh("table.hex", table_);

  always @(negedge clock) Falling <= #1 in;
  always @* if (gate) open = in;
  always @* case (in[0]) 0: wired = 1; 1: wired = 300; endcase
  always @(posedge gated_clock) gated <= Falling;
  always @(posedge slow) other <= in ^ Mask;
  always @(posedge clock) begin
    scratch = in + wired;
    counted = counted + scratch;
    both <= {open[3:0], in[7:4]};
    \odd.name <= `OFFSET + in;
    kept <= pair;
    left <= delay ? delay : left - (left != 0);
    $display("chatter");
    if (stop) $finish;
  end

  assign swapped = '{kept[1], kept[0]};
  assign looked_up = table_[bus.word];
  assign ready = left == 0;
endmodule
