# CANN's layered layouts, and its runtime.

CANN := $(BUILD)/sim/cann
ASCEND_IMPLS := $(CANN)/8.3/libascendcl_impl.so $(CANN)/9.0/libacl_rt_impl.so
ASCEND_FORWARDERS := $(CANN)/8.3/libascendcl.so $(CANN)/9.0/libacl_rt.so $(CANN)/9.0/libascendcl.so

sim-programs: $(ASCEND_FORWARDERS) $(CANN)/libruntime.so

$(ASCEND_IMPLS): $(addprefix tests/sim/,libascendcl.c libascendcl.h device.c exception.c)
$(ASCEND_IMPLS): EXTRA := -DIMPL -fvisibility=hidden
$(CANN)/8.3/libascendcl.so: tests/sim/libacl_forwarders.c $(CANN)/8.3/libascendcl_impl.so
$(CANN)/9.0/libacl_rt.so $(CANN)/9.0/libascendcl.so: tests/sim/libacl_forwarders.c $(CANN)/9.0/libacl_rt_impl.so
$(CANN)/9.0/libascendcl.so: private EXTRA := -DBY_NAME -Wl,--no-as-needed
$(CANN)/libruntime.so: tests/sim/libruntime.c
$(ASCEND_IMPLS) $(ASCEND_FORWARDERS) $(CANN)/libruntime.so:
	@mkdir -p $(@D)
	$(CC) $(SIM_FLAGS) $(EXTRA) -shared -fPIC -Wl,-soname,$(@F),-rpath,'$$ORIGIN' $(filter-out %.h,$^) -o $@
