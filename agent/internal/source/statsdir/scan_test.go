package statsdir_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"oakum.io/oakum/agent/internal/abi"
	"oakum.io/oakum/agent/internal/source/statsdir"
	"oakum.io/oakum/agent/test/nodetest"
)

func TestAScanRequestReplacesALinkAndLeavesNothingBehind(t *testing.T) {
	path, elsewhere := t.TempDir(), filepath.Join(t.TempDir(), "elsewhere")
	request := filepath.Join(path, "1-1.oakum"+abi.ScanRequestSuffix)
	nodetest.Write(t, elsewhere, []byte("mine"))
	nodetest.Must(t, os.Symlink(elsewhere, request))
	dir, err := statsdir.OpenOwn(path)
	nodetest.Must(t, err)
	defer dir.Close()

	process := dir.Process("1-1.oakum")
	nodetest.Must(t, process.RequestScan(7, abi.ScanAndSave))
	written, _ := os.ReadFile(request)
	if other, _ := os.ReadFile(elsewhere); string(other) != "mine" || !bytes.Equal(written, abi.EncodeScanRequest(7, abi.ScanAndSave)) {
		t.Errorf("the request is %q, and the link's target %q", written, other)
	}
	process.WithdrawRequest()
	if left, _ := os.ReadDir(path); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
