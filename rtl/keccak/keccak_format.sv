// One share of the block that a load puts into the state (FIPS 205, section 11.1). Combinational.
//
//   tweak            PK.seed | ADRS
//   tweak and prf    PK.seed | ADRS | SK.seed | padding
//   tweak and chain  PK.seed | ADRS | the previous output | padding
//   keyed            SK.prf
//
// Only the share with `Public` set carries PK.seed, ADRS and the padding.
module keccak_format #(
    parameter bit Public = 1
) (
    input  logic [   1:0] size_i,                               // n / 8 - 2
    input  logic          tweak_i,
    input  logic          prf_i,
    input  logic          chain_i,
    input  logic          keyed_i,
    input  logic [ 255:0] pk_seed_i,
    input  logic [ 223:0] adrs_i,
    input  logic [ 255:0] sk_seed_i,                            // these three are this share's alone
    input  logic [ 255:0] sk_prf_i,
    input  logic [ 255:0] previous_i  /*verilator split_var*/,
    output logic [1599:0] block_o  /*verilator split_var*/
);
  function automatic logic [63:0] big_endian(logic [31:0] first, logic [31:0] second);
    big_endian = {
      second[7:0], second[15:8], second[23:16], second[31:24], first[7:0], first[15:8], first[23:16], first[31:24]
    };
  endfunction

  logic padded;
  assign padded = Public && (prf_i || chain_i);

  for (genvar i = 0; i < 25; i++) begin : g_lane
    for (genvar lanes = 2; lanes <= 4; lanes++) begin : g_size  // n / 8
      logic [63:0] lane;
      if (i < lanes) begin : g_head
        assign lane = Public && tweak_i ? pk_seed_i[64*i+:64] : keyed_i ? sk_prf_i[64*i+:64] : 64'b0;
      end else if (i == lanes) begin : g_layer
        assign lane = Public && tweak_i ? big_endian(adrs_i[31:0], 0) : 64'b0;
      end else if (i < lanes + 4) begin : g_adrs
        assign lane = Public && tweak_i
            ? big_endian(adrs_i[64*(i-lanes)-32+:32], adrs_i[64*(i-lanes)+:32]) : 64'b0;
      end else if (i < 2 * lanes + 4) begin : g_value
        assign lane = prf_i ? sk_seed_i[64*(i-lanes-4)+:64] : chain_i ? previous_i[64*(i-lanes-4)+:64] : 64'b0;
      end else begin : g_padding
        assign lane = !padded ? 64'b0 : i == 2 * lanes + 4 ? 64'h1f : i == 16 ? 64'h80 << 56 : 64'b0;
      end
    end
    assign block_o[64*i+:64] = size_i[1] ? g_size[4].lane : size_i[0] ? g_size[3].lane : g_size[2].lane;
  end
endmodule
