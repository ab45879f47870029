# Packs an installed tree. `make dist` defines tree, description_file, faultline_version and faultline_release.

# The files are finished, and may be for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.xzdio
%global _binary_filedigest_algorithm 8
%global _rpmfilename %%{NAME}-%%{VERSION}.%%{ARCH}.rpm

Name: faultline
Version: %{faultline_version}
Release: %{faultline_release}
Summary: Flight recorder for GPU and NPU jobs
License: see /usr/share/doc/faultline/licenses
AutoProv: no
Recommends: ca-certificates, (gdb-headless or gdb), libcurl.so.4()(64bit)

%description
%(cat %{description_file})

%install
cp -a %{tree}/. %{buildroot}

# As is usual with RPM, the machine's presets decide whether it is enabled, and a first install starts nothing.
%post
if [ "$1" = 1 ] && command -v systemctl >/dev/null; then
    systemctl --no-reload preset faultline.service || true
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%preun
if [ "$1" = 0 ] && command -v systemctl >/dev/null; then
    systemctl --no-reload disable faultline.service || true
    [ ! -d /run/systemd/system ] || systemctl stop faultline.service || true
fi

# An upgrade restarts the agent only if it runs. The evidence in /var/lib/faultline stays after a removal.
%postun
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ "$1" = 0 ] || systemctl try-restart faultline.service || true
fi

%files
%defattr(-,root,root,-)
%config(noreplace) /etc/faultline.conf
/usr/bin/*
/usr/lib/faultline
/usr/lib/systemd/system/faultline.service
/usr/share/bash-completion/completions/faultline
/usr/share/faultline
%doc /usr/share/doc/faultline
%doc /usr/share/man/man1/*
