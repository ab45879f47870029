# The downloads: one program with its libraries linked in, which needs only an old glibc.

DIST_ARCH ?= $(ARCH)
OLDEST_GLIBC := 2.28
DIST := $(BUILD)/dist
DIST_CACHE = $(FAULTLINE_CACHE)/dist-$(DIST_ARCH)
DIST_ROOT = $(DIST_CACHE)/root
# A cross compiler looks in its own glibc before the sysroot, unless that is named again.
DIST_CC = $(DIST_ARCH)-linux-gnu-gcc --sysroot=$(DIST_ROOT) -isystem $(DIST_ROOT)/usr/include \
	-B$(DIST_ROOT)/usr/lib64 -L$(DIST_ROOT)/usr/lib64 -L$(DIST_ROOT)/lib64 -Wl,-rpath-link,$(DIST_ROOT)/lib64
DIST_LIBRARIES = -lbpf -ldw -lelf -lcjson -lsqlite3 -levent_extra -levent_core -lseccomp -lyajl_s \
	$$(STATIC_LIBRARIES) $$(DECODER) -lz -larc4random -lm -ldl -lrt -pthread
DIST_MAKE = $(MAKE) -s $(JOBS) BUILD=$(BUILD)/dist-$(DIST_ARCH) DIST=$(DIST) DIST_ARCH=$(DIST_ARCH) CC='$(DIST_CC)' \
	STRIP=$(DIST_ARCH)-linux-gnu-strip LIBRARIES='$(DIST_LIBRARIES)'
IS_CROSS = $(filter-out $(ARCH),$(DIST_ARCH))
DIST_NAME = faultline-$(VERSION)
TREE = $(BUILD)/trees/$@
TAR := tar --sort=name --owner=0 --group=0 --numeric-owner --mode=go-w

.PHONY: dist dist-tarball dist-deb dist-rpm dist-source dist-sim-programs

dist: ## Build a tarball, a .deb and an .rpm in build/dist that need only glibc 2.28; DIST_ARCH=aarch64 cross-builds
	@tests/setup.sh build dist-$(DIST_ARCH)
	@mkdir -p $(DIST)
	@$(if $(IS_CROSS),$(MAKE) -s $(JOBS) all)
	@+$(DIST_MAKE) $(if $(IS_CROSS),RUNNABLE=$(BUILD)/faultline) dist-tarball dist-deb dist-rpm dist-source
	@cd $(DIST) && sha256sum faultline* | tee SHA256SUMS

define add_licenses_and_check
install -d $(1)/share/doc/faultline/licenses
cp -r deploy/dist/NOTICE $(DIST_CACHE)/licenses/* $(1)/share/doc/faultline/licenses
chmod -R u=rwX,go=rX $(TREE)
deploy/dist/check_needs.sh $(OLDEST_GLIBC) $(TREE)
endef

dist-tarball: $(INSTALL_INPUTS)
	$(call install_stripped,$(TREE),/usr/local,/usr/local/lib/systemd/system)
	$(call add_licenses_and_check,$(TREE)/usr/local)
	mv $(TREE)/usr/local $(TREE)/$(DIST_NAME)
	$(TAR) -C $(TREE) -czf $(DIST)/$(DIST_NAME)-linux-$(ARCH).tar.gz $(DIST_NAME)

dist-deb: $(INSTALL_INPUTS)
	$(call install_for_package,$(TREE),/lib/systemd/system)
	$(call add_licenses_and_check,$(TREE)/usr)
	deploy/make_deb.sh $(TREE) $(VERSION) $(RELEASE) $(ARCH) $(DIST) 'libc6 (>= $(OLDEST_GLIBC))' >/dev/null

dist-rpm: $(INSTALL_INPUTS)
	$(call install_for_package,$(TREE),/usr/lib/systemd/system)
	$(call add_licenses_and_check,$(TREE)/usr)
	rpmbuild --quiet -bb deploy/faultline.spec --target $(ARCH)-linux -D 'tree $(abspath $(TREE))' \
		-D 'faultline_version $(VERSION)' -D 'faultline_release $(RELEASE)' \
		-D 'description_file $(abspath deploy/description)' -D '_rpmdir $(abspath $(DIST))' \
		-D '_topdir $(abspath $(TREE))-work' -D '_dbpath $(abspath $(TREE))-work'

# The LGPL asks that whoever gets the program can link it again with a changed library.
dist-source:
	$(TAR) -cf $(DIST)/$(DIST_NAME)-source.tar --exclude=__pycache__ --transform='s,^sources,libraries,S;s,^,$(DIST_NAME)/,S' \
		Makefile README.md bpf deploy docs tests user vmlinux -C $(DIST_CACHE) sources

# The stand-in job, for the tests in a root with that glibc.
dist-sim-programs:
	@+$(DIST_MAKE) SIM_FLAGS='$(SIM_FLAGS) -Wl,--no-as-needed -ldl -lrt' $(BUILD)/dist-$(DIST_ARCH)/sim/job
