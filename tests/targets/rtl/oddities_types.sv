package oddities_types;
  typedef struct packed {logic [3:0] high, low;} halves;
endpackage
