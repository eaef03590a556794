# rpmbuild -tb rankup-VERSION.tar.gz [--define 'configure_flags --with-cuda=DIR --with-nccl=DIR']

# Slurm loads only plugins that were built for its own release, such as 24.11.
%global slurm_release %(n=$(sed -n 's/^#define SLURM_VERSION_NUMBER //p' \\\
    %{_includedir}/slurm/slurm_version.h 2>/dev/null); n=${n:-0}; \\\
    printf '%%d.%%02d' $((n >> 16)) $((n >> 8 & 255)))

Name:           rankup
Version:        0.1.0
Release:        1%{?dist}
Summary:        Start distributed GPU training on Slurm
License:        Apache-2.0
Source0:        rankup-%{version}.tar.gz
BuildRequires:  gcc make pkgconfig(pmix) pkgconfig(hwloc) pkgconfig(jansson)
BuildRequires:  pkgconfig(libevent_core) >= 2.1.8 slurm-devel

%description
In each task of a step, rankup reads its rank from PMIx, binds itself next to
its GPU, agrees with its peers on an address and an NCCL id, sets the variables
that torchrun would, and becomes the training program. rankup-torchrun takes
torchrun's command line, rankup-check tests the nodes of a job, rankup-status
asks a running job, and rankup-failover carries a job past a lost node.

%package libs
Summary:        Library for engines that rankup starts

%description libs
It tells a C or C++ training program its rank and its GPUs, and gives it an
NCCL communicator.

%package devel
Summary:        Development files of librankup
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The header, the pkg-config file and the manual of librankup.

%package spank
Summary:        The --rankup option for srun, sbatch and salloc
Release:        1.slurm%{slurm_release}%{?dist}
Requires:       %{name}%{?_isa} = %{version}
Requires:       slurm >= %{slurm_release}
Requires:       slurm < %{slurm_release}.9999

%description spank
A SPANK plugin for Slurm %{slurm_release} that puts rankup before the command of each
task. It does nothing until it is named in plugstack.conf.

%prep
%setup -q

%build
%configure --with-slurm --docdir=%{_docdir}/%{name} %{?configure_flags}
%make_build

%install
%make_install

%post libs -p /sbin/ldconfig
%postun libs -p /sbin/ldconfig

%files
%license LICENSE
%doc %{_docdir}/%{name}
%{_bindir}/rankup*
%{_mandir}/man1/*
%{_datadir}/bash-completion/completions/rankup*

%files libs
%license LICENSE
%{_libdir}/librankup.so.*

%files devel
%{_includedir}/rankup.h
%{_libdir}/librankup.so
%{_libdir}/pkgconfig/rankup.pc
%{_mandir}/man3/*

%files spank
%{_libdir}/rankup
%{_datadir}/rankup
%{_mandir}/man8/*
