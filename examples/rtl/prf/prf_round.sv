// One round of Keccak-f[1600] (FIPS 202, section 3.3), without registers. Lane x + 5y starts at bit 64(x + 5y).
module prf_round (
    input  logic [1599:0] state_i,
    input  logic [   7:0] lfsr_i,   // gives the round's constant, and is 1 in the first round
    output logic [1599:0] state_o,
    output logic [   7:0] lfsr_o
);
  // The turns of rho, from lane 24 down to lane 0.
  localparam logic [149:0] Turns = {
    {6'd14, 6'd56, 6'd61, 6'd02, 6'd18},
    {6'd08, 6'd21, 6'd15, 6'd45, 6'd41},
    {6'd39, 6'd25, 6'd43, 6'd10, 6'd03},
    {6'd20, 6'd55, 6'd06, 6'd44, 6'd36},
    {6'd27, 6'd28, 6'd62, 6'd01, 6'd00}
  };

  logic [1599:0] moved;
  logic [ 319:0] column;
  logic [  63:0] iota;

  assign column = state_i[0+:320] ^ state_i[320+:320] ^ state_i[640+:320] ^ state_i[960+:320] ^ state_i[1280+:320];

  always_comb begin
    {iota, lfsr_o} = {64'b0, lfsr_i};
    for (int step = 0; step < 7; step++) begin
      iota[2**step-1] = lfsr_o[0];
      lfsr_o = lfsr_o << 1 ^ 8'h71 & {8{lfsr_o[7]}};
    end
  end

  for (genvar y = 0; y < 5; y++) begin : g_row
    for (genvar x = 0; x < 5; x++) begin : g_lane
      localparam int Lane = x + 5 * y, Turn = 32'(Turns[6*Lane+:6]), Next = (x + 1) % 5, Far = (x + 2) % 5;
      logic [63:0] theta;

      assign theta = state_i[64*Lane+:64] ^ column[64*((x+4)%5)+:64] ^ {column[64*Next+:63], column[64*Next+63]};
      assign moved[64*(y+5*((2*x+3*y)%5))+:64] = theta << Turn | theta >> (64 - Turn) % 64;
      assign state_o[64*Lane+:64] = moved[64*Lane+:64] ^ ~moved[64*(Next+5*y)+:64] & moved[64*(Far+5*y)+:64]
          ^ (Lane == 0 ? iota : 64'b0);
    end
  end
endmodule
