# What the tests' hostile tenants plant.

sim-programs: $(BUILD)/sim/planted $(BUILD)/sim/planted.so

$(BUILD)/sim/planted $(BUILD)/sim/planted.so: tests/sim/planted.c
	@mkdir -p $(@D)
	$(CC) $(SIM_FLAGS) $(if $(suffix $@),-shared -fPIC) $< -o $@
