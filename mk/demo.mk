# A real leak, side by side under glibc and under oakum. Debian's ujson is for Debian's Python.
.PHONY: demo
## Show a real leak under glibc and under oakum; about two minutes
demo: packages-for-demo bin/oakum bin/liboakum.so
	@$(NEED) python3 python3-ujson python3-matplotlib util-linux-extra
	@mkdir -p $(BUILD)
	@/usr/bin/python3 -u e2e/demo/run.py --oakum bin/oakum --plot $(BUILD)/demo.png
