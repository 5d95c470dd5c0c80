// ADRS (FIPS 205, section 4.2) as native integers, stepped by the sequencer.
// `adrs_o` holds, from the lowest word up: layer, tree (high, low), type, key pair, height, index.
module hash_address (
    input  logic         clk_i,
    input  logic         write_i,       // a register write, which goes before the two steps
    input  logic [  7:0] register_i,
    input  logic [ 31:0] wdata_i,
    input  logic [  2:0] type_i,        // not stored: it goes straight to `adrs_o`
    input  logic         next_index_i,  // index + 1
    input  logic         next_chain_i,  // height + 1, which is the chain in WOTS+, and index 0
    output logic [223:0] adrs_o
);
  logic [7:0] layer_q, height_q;
  logic [23:0] keypair_q;
  logic [31:0] tree_high_q, tree_low_q, index_q;

  always_ff @(posedge clk_i)
    if (write_i) begin
      if (register_i == 8'(soc_map::REG_LAYER)) layer_q <= wdata_i[7:0];
      if (register_i == 8'(soc_map::REG_TREE_HIGH)) tree_high_q <= wdata_i;
      if (register_i == 8'(soc_map::REG_TREE_LOW)) tree_low_q <= wdata_i;
      if (register_i == 8'(soc_map::REG_KEYPAIR)) keypair_q <= wdata_i[23:0];
      if (register_i == 8'(soc_map::REG_HEIGHT)) height_q <= wdata_i[7:0];
      if (register_i == 8'(soc_map::REG_INDEX)) index_q <= wdata_i;
    end else if (next_chain_i) begin
      height_q <= height_q + 1;
      index_q  <= 0;
    end else if (next_index_i) begin
      index_q <= index_q + 1;
    end

  assign adrs_o = {index_q, 32'(height_q), 32'(keypair_q), 32'(type_i), tree_low_q, tree_high_q, 32'(layer_q)};
endmodule
