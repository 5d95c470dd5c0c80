// Selects the core clock, and forwards it to the scope.
//
// There is no PLL on this path, since it would filter clock glitches. The multiplexer switches at once, so
// that a stopped clock cannot hold it: change `from_hs2_i` only during reset.
module cw305_clock (
    input  logic pll_clk_i,   // the board's PLL1
    input  logic hs2_clk_i,   // the scope's clock, which may carry glitches
    input  logic from_hs2_i,
    input  logic forward_i,
    output logic clk_o,
    output logic hs1_clk_o    // `clk_o` while `forward_i`, else low
);
`ifdef VERILATOR
  assign clk_o = from_hs2_i ? hs2_clk_i : pll_clk_i;
  assign hs1_clk_o = forward_i && clk_o;
`else
  BUFGCTRL u_select (
      .I0     (pll_clk_i),
      .I1     (hs2_clk_i),
      .S0     (!from_hs2_i),
      .S1     (from_hs2_i),
      .CE0    (1'b1),
      .CE1    (1'b1),
      .IGNORE0(1'b1),
      .IGNORE1(1'b1),
      .O      (clk_o)
  );

  ODDR u_forward (
      .C (clk_o),
      .CE(1'b1),
      .D1(forward_i),
      .D2(1'b0),
      .R (1'b0),
      .S (1'b0),
      .Q (hs1_clk_o)
  );
`endif
endmodule
