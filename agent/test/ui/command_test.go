package ui

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"oakum.io/oakum/agent/internal/report/usage"
	"oakum.io/oakum/agent/internal/report/usage/usagetest"
	"oakum.io/oakum/agent/test/nodetest"
)

func oakumUI(t testing.TB, arguments ...string) *exec.Cmd {
	return exec.Command(nodetest.Built(t, "bin/oakum"), append([]string{"ui"}, arguments...)...)
}

// startUI returns the address that the command prints, and expects it to end cleanly on Ctrl-C.
func startUI(t testing.TB, arguments ...string) string {
	t.Helper()
	command := oakumUI(t, arguments...)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.StdoutPipe()
	nodetest.Must(t, err)
	nodetest.Must(t, command.Start())
	t.Cleanup(func() {
		if err := errors.Join(command.Process.Signal(os.Interrupt), command.Wait()); err != nil {
			t.Errorf("%v: %s", err, &complaints)
		}
	})
	url, err := bufio.NewReader(output).ReadString('\n')
	nodetest.Must(t, err)
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("it serves on %s", url)
	}
	return strings.TrimSpace(url)
}

func profileFile(t testing.TB, sites int) (path string, content []byte) {
	t.Helper()
	var saved bytes.Buffer
	nodetest.Must(t, usage.Build(usagetest.Synthetic(sites)).Save(&saved))
	path = filepath.Join(t.TempDir(), "shop.usage")
	nodetest.Write(t, path, saved.Bytes())
	return path, saved.Bytes()
}

func TestTheButtonAndTheFlagSaveOnePageThatWorksAlone(t *testing.T) {
	profile, _ := profileFile(t, 12)
	page := visit(t, startUI(t, profile))
	page.expect(".actions > :not(#theme, #help)", "Save as HTML")
	verdict := page.texts(".verdict")

	directory := t.TempDir()
	_, err := chromedp.CallBrowser(page.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: directory,
	})
	nodetest.Must(t, err)
	page.click("#save")
	want, err := oakumUI(t, profile, "-o", "-").Output()
	nodetest.Must(t, err)
	downloaded, written := filepath.Join(directory, "oakum-synthetic-2023-11-14T22-14-20.html"), filepath.Join(directory, "page.html")
	nodetest.Must(t, oakumUI(t, profile, "-o", written).Run())
	for _, file := range []string{downloaded, written} {
		nodetest.Eventually(t, func() error {
			if got, err := os.ReadFile(file); err != nil || !bytes.Equal(got, want) {
				return errors.Join(err, fmt.Errorf("%s has %d bytes, and not the page's %d", file, len(got), len(want)))
			}
			return nil
		})
	}

	saved := visit(t, "file://"+downloaded)
	saved.expect(".verdict", verdict...)
	saved.expect(".actions > :not(#theme, #help)")
	saved.open("flame")
	saved.expectIn(".flame g", "shop::Layer1::step0")
	saved.press("?")
	saved.click("dialog summary")
	saved.expectIn("dialog", "d3-flame-graph 5", "Apache License", "d3-selection 3", "Mike Bostock")
}

func TestNothingIsServedWithoutTheSecretInTheAddress(t *testing.T) {
	profile, _ := profileFile(t, 3)
	address, another := startUI(t, profile), startUI(t, profile)
	server, secret := filepath.Split(strings.TrimSuffix(address, "/"))
	if len(secret) < 26 {
		t.Errorf("%s has fewer than 128 secret bits", address)
	}
	for base, want := range map[string]int{
		address: http.StatusOK, server: http.StatusForbidden, server + filepath.Base(another) + "/": http.StatusForbidden,
		server + secret[1:] + "/": http.StatusForbidden, server + secret + "x/": http.StatusForbidden, server + "x/../": http.StatusForbidden,
	} {
		for _, path := range []string{"", "profile", "saved"} {
			response, err := http.Get(base + path)
			nodetest.Must(t, err)
			body, err := io.ReadAll(response.Body)
			nodetest.Must(t, errors.Join(err, response.Body.Close()))
			if response.StatusCode != want || bytes.Contains(body, []byte(secret)) {
				t.Errorf("%s%s gets %s, or gives the secret away", base, path, response.Status)
			}
		}
	}
}

func TestASavedPageThatWasCutShortSaysSo(t *testing.T) {
	url := save(t, shop())
	path := strings.TrimPrefix(url, "file://")
	info, err := os.Stat(path)
	nodetest.Must(t, err)
	nodetest.Must(t, os.Truncate(path, info.Size()-200))
	page := newTab(t)
	page.do(chromedp.Navigate(url))
	page.expectIn(".empty", "truncated or damaged")
}

func TestALiveProcessIsShownRefreshedAndKeptOnceItHasGone(t *testing.T) {
	service := nodetest.StartService(t, nodetest.UnderAllocator(t, t.TempDir()), nodetest.CompileService(t, "-g"))
	service.Do(t, "grow")
	pid := strconv.Itoa(service.PID)
	nodetest.Eventually(t, func() error { return oakumUI(t, pid, "-o", os.DevNull).Run() })
	page := visit(t, startUI(t, pid))
	refreshUntil := func(condition string) {
		t.Helper()
		page.await(`document.getElementById("refresh").click() || ` + condition)
	}
	refreshUntil(`document.querySelector(".site-list")?.innerText.includes("keep")`)
	page.expect("[data-tile=Stale] dd", "not known", "not measured yet")
	page.click(".site-list button")
	page.expectIn(".frames", "keep", "service.c:")

	for range 4 {
		service.Do(t, "grow")
	}
	refreshUntil(`parseFloat(document.querySelector("[data-tile=Live] .value").innerText) >= 40`)
	page.expect("aside h2", "keep")
	page.open("fragmentation")
	page.expectIn("main tbody", "1,024 B")

	service.Stop()
	page.do(chromedp.Reload())
	page.expectIn(".problem", "It has ended", "still the earlier profile", pid)
	page.expectIn("main tbody", "1,024 B")
}

func TestABadFileOrFlagGetsAClearErrorAndNothingIsLost(t *testing.T) {
	profile, content := profileFile(t, 12)
	file := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		nodetest.Write(t, path, content)
		return path
	}
	output := file([]byte("an earlier page"))
	for want, arguments := range map[string][]string{
		"is truncated":                {file(content[:len(content)/2]), "-o", output},
		"is not a usage profile":      {file([]byte("<!doctype html>")), "-o", output},
		"is empty":                    {file(nil)},
		"no such file":                {profile + ".missing"},
		"would overwrite the profile": {profile, "-o", profile},
		"needs one process id":        {},
		`"--port" flag`:               {profile, "--port", "65536"},
	} {
		if got, err := oakumUI(t, arguments...).CombinedOutput(); err == nil || !strings.Contains(string(got), want) {
			t.Errorf("ui %q: %v, %s; want %q", arguments, err, got, want)
		}
	}
	for path, want := range map[string]string{profile: string(content), output: "an earlier page"} {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s has changed", path)
		}
	}
}
