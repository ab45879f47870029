# Installing, and the packages.

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
DEBUGGER ?= /usr/bin/gdb
HELM ?= helm
CHART := deploy/helm/faultline
INSTALLED := $(DESTDIR)$(PREFIX)
DEB_ROOT := $(BUILD)/deb-root
STRIP ?= strip
# The program that prints its help for the manual page. A cross-build names the native one.
RUNNABLE ?= $(BUILD)/faultline
INSTALL_INPUTS := all $(BUILD)/faultline.1 $(BUILD)/faultline.bash
# Makes a later build of the same version an upgrade to apt and dnf.
RELEASE ?= $(shell TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d%H%M%S 2>/dev/null || date -u +%Y%m%d%H%M%S)

.PHONY: install deb image-root manifest

$(BUILD)/faultline.1: deploy/manual.sh $(RUNNABLE)
	$^ > $@

$(BUILD)/faultline.bash: deploy/completion.sh $(RUNNABLE)
	$^ > $@

install: $(INSTALL_INPUTS) ## Install under DESTDIR and PREFIX (/usr/local); starts nothing
	install -D -m 755 -t "$(INSTALLED)/bin" $(BUILD)/faultline
	ln -sf faultline "$(INSTALLED)/bin/kubectl-faultline"
	install -D -m 644 -t "$(INSTALLED)/lib/faultline" $(BUILD)/libfaultline_marks.so
	install -d "$(INSTALLED)/lib/faultline/service-profiler" "$(DESTDIR)$(UNITDIR)"
	ln -sf ../libfaultline_marks.so "$(INSTALLED)/lib/faultline/service-profiler/libms_service_profiler.so"
	sed 's|@PREFIX@|$(PREFIX)|' deploy/faultline.service | install -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/faultline.service"
	install -D -m 644 -t "$(INSTALLED)/share/man/man1" $(BUILD)/faultline.1
	install -D -m 644 $(BUILD)/faultline.bash "$(INSTALLED)/share/bash-completion/completions/faultline"
	install -D -m 644 -t "$(INSTALLED)/share/faultline" $(CHART)/files/* deploy/faultline.conf
	for script in $(wildcard deploy/slurm/*); do install -D -m 755 -t "$(INSTALLED)/share/faultline/slurm" $$script || exit; done
	find README.md docs -type f | xargs -I PAGE install -D -m 644 PAGE "$(INSTALLED)/share/doc/faultline/PAGE"

# Takes the tree, the prefix and the unit's folder.
define install_stripped
rm -rf $(1)
+$(MAKE) -s install DESTDIR=$(1) PREFIX=$(2) UNITDIR=$(3)
$(STRIP) --strip-debug $(1)$(2)/bin/faultline $(1)$(2)/lib/faultline/libfaultline_marks.so
endef

# Takes the tree and the unit's folder.
define install_for_package
$(call install_stripped,$(1),/usr,$(2))
gzip -9n $(1)/usr/share/man/man1/faultline.1
install -D -m 644 -t $(1)/etc deploy/faultline.conf
chmod -R u=rwX,go=rX $(1)
endef

deb: $(INSTALL_INPUTS) ## Build a Debian package in build/ that uses this machine's libraries
	$(call install_for_package,$(DEB_ROOT),/lib/systemd/system)
	deploy/make_deb.sh $(DEB_ROOT) $(VERSION) $(RELEASE) $(ARCH) $(BUILD)

image-root: all ## Gather the image's files in build/image-root; CUDA_BIN adds that folder's cuda-gdb
	deploy/image_root.sh $(BUILD) $(DEBUGGER) $(CUDA_BIN)

manifest: ## Generate deploy/faultline.yaml from the chart
	$(HELM) template faultline $(CHART) --namespace faultline --set createNamespace=true > deploy/faultline.yaml
