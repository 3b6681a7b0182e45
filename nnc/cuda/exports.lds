{ global: NncCudaPlugin; _ZN3nnc8internal18current_provenanceE; _ZN3nnc7runtime15fault_explainerE; local: *; };
