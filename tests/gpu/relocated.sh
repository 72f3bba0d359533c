#!/usr/bin/env bash
# Stands in a bundle's bin/ under the name of each program, and starts that program with the
# bundle's libraries. Nothing else gets them, since they would break the machine's Python.
bundle=$(cd "$(dirname "$0")/.." && pwd)

export LD_LIBRARY_PATH=$bundle/lib${NVIDIA_LIBRARIES:+:$NVIDIA_LIBRARIES}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LOCKSTEP_CUDA_MODULE=${LOCKSTEP_CUDA_MODULE:-$bundle/libexec/liblockstep_cuda.so}
export OPAL_PREFIX=$bundle OPAL_PKGDATADIR=$bundle/share/openmpi
export OMPI_MCA_mca_base_component_path=$bundle/lib/openmpi
export PMIX_PKGLIBDIR=$bundle/lib/pmix
export OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none HWLOC_PLUGINS_PATH=$bundle/lib/hwloc
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME:-lo}
exec "$bundle/libexec/${0##*/}" "$@"
