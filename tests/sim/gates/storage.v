// Latches, large memories and a three-state bus. A test drives only the part that it is about.
module storage (
    input clk,
    input open,
    input [1:0] a, b,
    input z,
    output reg [1:0] product,
    input [1:0] phased_a, phased_b,
    input phased_z,
    output reg [1:0] phased_product,
    input [1:0] early,
    input early_mask,
    output reg early_sum,
    input write,
    input [10:0] at,
    input [3:0] data,
    output reg [3:0] word,
    input [9:0] index,
    output reg entry,
    input [1:0] drives,
    input [1:0] offered,
    output bus,
    input lone_drives, lone_offered,
    output lone,
    input pulse,
    output reg pulsed
);
  // A masked AND, whose register stage is made of latches.
  reg [3:0] terms;
  always @* if (open) terms = {a[1] & b[1], a[1] & b[0] ^ z, a[0] & b[1] ^ z, a[0] & b[0]};
  always @(posedge clk) product <= {^terms[3:2], ^terms[1:0]};

  // The same, with a master and a slave. They are never open together, and so make a flip-flop.
  reg [3:0] master, slave;
  always @*
    if (!clk)
      master = {
        phased_a[1] & phased_b[1],
        phased_a[1] & phased_b[0] ^ phased_z,
        phased_a[0] & phased_b[1] ^ phased_z,
        phased_a[0] & phased_b[0]
      };
  always @* if (clk) slave = master;
  always @(negedge clk) phased_product <= {^slave[3:2], ^slave[1:0]};

  // One share passes a latch that is open only while the clock is high, and then meets the other.
  reg [1:0] early_q;
  reg early_mask_q, passed;
  always @(posedge clk) {early_q, early_mask_q} <= {early, early_mask};
  always @* if (clk) passed = early_q[0] ^ early_mask_q;
  always @(negedge clk) early_sum <= passed ^ early_q[1];

  reg [3:0] ram[100:1999];
  always @(posedge clk)
    if (write) ram[at] <= data;
    else word <= ram[at];

  // A table that is read without a clock, so that its output glitches with its address.
  reg [1:0] parities[0:1023];
  initial parities[5] = 0;
  wire [1:0] looked_up = parities[index];
  always @(posedge clk) entry <= ^looked_up;

  assign bus = drives[0] ? offered[0] : 1'bz;
  assign bus = drives[1] ? offered[1] : 1'bz;
  assign lone = lone_drives ? lone_offered : 1'bz;

  // Always 0 once settled, but each change of `pulse` sends a glitch to the latch.
  wire delayed = pulse ^ open;
  always @* if (open) pulsed = !(pulse ^ delayed);
endmodule
