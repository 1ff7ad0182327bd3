# Pinned tools, each the target $(TOOLS)/NAME. With micromamba they come ready-made from conda-forge.
# Without it, or where conda-forge has no such build, they are compiled from the modules in mk/tools/.
KUBERNETES_VERSION := 1.34.3
MICROMAMBA ?= $(shell command -v micromamba)

# $(call tool,NAMES,CONDA PACKAGE,MODULE UNDER mk/tools/,GO PACKAGE with % for the name)
define tool
$(addprefix $(TOOLS)/,$(1)): $(TOOLS)/%:
	MICROMAMBA='$(MICROMAMBA)' GO='$(GO)' mk/tools/install $$@ $(2) $(3) $(subst %,$$*,$(4))
endef

$(eval $(call tool,kube-apiserver kube-controller-manager kube-scheduler,kubernetes-server=$(KUBERNETES_VERSION),kubernetes,k8s.io/kubernetes/cmd/%))
$(eval $(call tool,kubelet kube-proxy,kubernetes-node=$(KUBERNETES_VERSION),kubernetes,k8s.io/kubernetes/cmd/%))
$(eval $(call tool,kubectl,kubernetes-client=$(KUBERNETES_VERSION),kubernetes,k8s.io/kubernetes/cmd/%))
$(eval $(call tool,etcd,etcd=3.4.16,kubernetes,go.etcd.io/etcd/server/v3))
$(eval $(call tool,helm,kubernetes-helm=4.2.0,helm,helm.sh/helm/v4/cmd/helm))
$(eval $(call tool,kind,kubernetes-kind=0.30.0,kind,sigs.k8s.io/kind))
$(eval $(call tool,golangci-lint,golangci-lint=2.12.2,golangci-lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint))
$(eval $(call tool,actionlint,actionlint=1.7.12,actionlint,github.com/rhysd/actionlint/cmd/actionlint))
$(eval $(call tool,buf,buf=1.66.0,buf,github.com/bufbuild/buf/cmd/buf))

# The recipe for DIRECTORY/%/installed, where % is a package, a dash and its version.
define install_from_conda
@[[ -n '$(MICROMAMBA)' ]] || { echo "$* comes from conda-forge: install micromamba, or set MICROMAMBA to its path" >&2; exit 1; }
package=$*; $(MICROMAMBA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels -c conda-forge "$${package%-*}=$${package##*-}"
touch $@
endef
