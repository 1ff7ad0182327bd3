# The commands and their libraries, outside the checkout: under PREFIX, or as a Debian package.
PREFIX ?= /usr/local
INSTALLED_COMMANDS := oakum kubectl-oakum kubectl_complete-oakum
INSTALLED_LIBRARIES := liboakum.so liboakum-exact.so
TO_INSTALL := $(addprefix bin/,$(INSTALLED_COMMANDS) $(INSTALLED_LIBRARIES))
PACKAGE := dist/oakum.deb

TESTS += test-package
.PHONY: install uninstall package test-package

# install(1) replaces each file, so programs that are running on the old library are unharmed.
## Install under PREFIX, by default /usr/local
install: $(TO_INSTALL)
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(addprefix bin/,$(INSTALLED_COMMANDS))
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/oakum' $(addprefix bin/,$(INSTALLED_LIBRARIES))
	for file in $(EXACT_COMPILER_FILES:bin/%=%); do \
		install -D -m 644 "bin/$$file" '$(DESTDIR)$(PREFIX)/lib/oakum/'"$$file"; \
	done

## Remove what install put under PREFIX
uninstall:
	rm -f $(foreach name,$(INSTALLED_COMMANDS),'$(DESTDIR)$(PREFIX)/bin/$(name)')
	rm -rf '$(DESTDIR)$(PREFIX)/lib/oakum'

## Build dist/oakum.deb
package:
	rm -rf $(BUILD)/package
	umask 022 && $(MAKE) install DESTDIR=$(BUILD)/package PREFIX=/usr
	mk/packaging/make-deb '$(VERSION)' $(BUILD)/package $(PACKAGE)

## Test the Debian package
test-package: package
	@$(NEED) gcc libc6-dev
	root=$$(mktemp -d) && trap 'rm -rf "$$root"' EXIT && \
		dpkg-deb --extract $(PACKAGE) "$$root" && mk/packaging/try-installed "$$root/usr/bin/oakum"
