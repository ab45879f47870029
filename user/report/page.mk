# The assembler takes these files in, unseen by the compiler's list of dependencies.
$(BUILD)/user/report/page.o $(BUILD)/sanitized/user/report/page.o: $(wildcard user/report/page/*)
