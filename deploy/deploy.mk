# Installing, and the packages.

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
DEBUGGER ?= /usr/bin/gdb
HELM ?= helm
CHART := deploy/helm/faultline
INSTALLED := $(DESTDIR)$(PREFIX)
DEB_ROOT := $(BUILD)/deb-root

.PHONY: install deb image-root manifest

$(BUILD)/faultline.1: deploy/manual.sh $(BUILD)/faultline
	$^ > $@

$(BUILD)/faultline.bash: deploy/completion.sh $(BUILD)/faultline
	$^ > $@

install: all $(BUILD)/faultline.1 $(BUILD)/faultline.bash ## Install under DESTDIR and PREFIX (/usr/local); starts nothing
	install -D -m 755 -t "$(INSTALLED)/bin" $(BUILD)/faultline
	ln -sf faultline "$(INSTALLED)/bin/kubectl-faultline"
	install -D -m 644 -t "$(INSTALLED)/lib/faultline" $(BUILD)/libfaultline_marks.so
	install -d "$(INSTALLED)/lib/faultline/service-profiler" "$(DESTDIR)$(UNITDIR)"
	ln -sf ../libfaultline_marks.so "$(INSTALLED)/lib/faultline/service-profiler/libms_service_profiler.so"
	sed 's|@PREFIX@|$(PREFIX)|' deploy/faultline.service | install -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/faultline.service"
	install -D -m 644 -t "$(INSTALLED)/share/man/man1" $(BUILD)/faultline.1
	install -D -m 644 $(BUILD)/faultline.bash "$(INSTALLED)/share/bash-completion/completions/faultline"
	install -D -m 644 -t "$(INSTALLED)/share/faultline" $(CHART)/files/*
	install -D -m 644 -t "$(INSTALLED)/share/doc/faultline" README.md
	install -D -m 644 -t "$(INSTALLED)/share/doc/faultline/docs" docs/*.md
	install -D -m 644 -t "$(INSTALLED)/share/doc/faultline/docs/reference" docs/reference/*

deb: all ## Build a Debian package in build/
	rm -rf $(DEB_ROOT)
	$(MAKE) install DESTDIR=$(DEB_ROOT) PREFIX=/usr UNITDIR=/lib/systemd/system
	deploy/package.sh $(DEB_ROOT) $(VERSION) $(BUILD)

image-root: all ## Gather the image's files in build/image-root; CUDA_BIN adds that folder's cuda-gdb
	deploy/image_root.sh $(BUILD) $(DEBUGGER) $(CUDA_BIN)

manifest: ## Generate deploy/faultline.yaml from the chart
	$(HELM) template faultline $(CHART) --namespace faultline --set createNamespace=true > deploy/faultline.yaml
