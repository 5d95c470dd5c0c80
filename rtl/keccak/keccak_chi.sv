// chi on `Width` rows in three shares, with Daemen's changing of the guards (CHES 2017). Combinational.
//
// Output share a depends on input shares a and b only, b on b and c, and c on c and a. That sharing alone is
// not uniform. It becomes uniform when bits 4 and 0 of another row's shares b and c (the guards) are added as
// a sharing of zero, and this row hands its own on: (row, guards) -> (row, guards) is then a permutation.
// Any two neighbours would do for that. These two are the bits that a row's own logic sees again, through theta
// of lane (0, 0): without a guard, their new values would give away the row's third share under glitches.
// Bit x of every row is at [Width * x +: Width], and its guard at [Width * (x / 4) +: Width].
module keccak_chi #(
    parameter int Width = 64
) (
    input  logic [5*Width-1:0] a_i  /*verilator split_var*/,        // the three shares
    input  logic [5*Width-1:0] b_i  /*verilator split_var*/,
    input  logic [5*Width-1:0] c_i  /*verilator split_var*/,
    input  logic [2*Width-1:0] guard_b_i  /*verilator split_var*/,  // from the previous row
    input  logic [2*Width-1:0] guard_c_i  /*verilator split_var*/,
    output logic [5*Width-1:0] a_o  /*verilator split_var*/,
    output logic [5*Width-1:0] b_o  /*verilator split_var*/,
    output logic [5*Width-1:0] c_o  /*verilator split_var*/,
    output logic [2*Width-1:0] guard_b_o  /*verilator split_var*/,  // to the next row
    output logic [2*Width-1:0] guard_c_o  /*verilator split_var*/
);
  for (genvar x = 0; x < 5; x++) begin : g_bit
    localparam int P0 = Width * x, P1 = Width * ((x + 1) % 5), P2 = Width * ((x + 2) % 5), G = Width * (x / 4);
    logic [Width-1:0] guard_b, guard_c;

    if (x % 4 == 0) begin : g_guarded
      assign guard_b = guard_b_i[G+:Width];
      assign guard_c = guard_c_i[G+:Width];
      assign guard_b_o[G+:Width] = b_i[P0+:Width];
      assign guard_c_o[G+:Width] = c_i[P0+:Width];
    end else begin : g_unguarded
      assign guard_b = 0;
      assign guard_c = 0;
    end

    assign a_o[P0+:Width] = a_i[P0+:Width] ^ (~a_i[P1+:Width] & a_i[P2+:Width]) ^ guard_b
        ^ (a_i[P1+:Width] & b_i[P2+:Width]) ^ (b_i[P1+:Width] & a_i[P2+:Width]);
    assign b_o[P0+:Width] = b_i[P0+:Width] ^ (~b_i[P1+:Width] & b_i[P2+:Width]) ^ guard_b ^ guard_c
        ^ (b_i[P1+:Width] & c_i[P2+:Width]) ^ (c_i[P1+:Width] & b_i[P2+:Width]);
    assign c_o[P0+:Width] = c_i[P0+:Width] ^ (~c_i[P1+:Width] & c_i[P2+:Width]) ^ guard_c
        ^ (c_i[P1+:Width] & a_i[P2+:Width]) ^ (a_i[P1+:Width] & c_i[P2+:Width]);
  end
endmodule
