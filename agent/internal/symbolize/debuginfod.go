package symbolize

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	defaultDownloadBytes = 512 << 20
	defaultDownloadTime  = time.Minute
	defaultCacheBytes    = 1 << 30
	maxBuildIDDigits     = 128
)

var errNotOnServer = errors.New("no debuginfod server has its build id")

// Debuginfod fetches debug files by build id, and keeps them on disk.
type Debuginfod struct {
	URLs           []string
	CacheDirectory string
	MaxFileBytes   int64
	MaxCacheBytes  int64
	MaxTime        time.Duration // for one build id, over all servers
}

// DebuginfodFromEnv reads the variables that elfutils defines. It returns nil if no server is named.
func DebuginfodFromEnv() (*Debuginfod, error) {
	d := &Debuginfod{}
	for field := range strings.FieldsSeq(os.Getenv("DEBUGINFOD_URLS")) {
		server, err := url.Parse(field)
		if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
			return nil, fmt.Errorf("DEBUGINFOD_URLS: entry %d is not an http or https URL; separate entries with spaces", len(d.URLs)+1)
		}
		d.URLs = append(d.URLs, strings.TrimRight(field, "/"))
	}
	if len(d.URLs) == 0 {
		return nil, nil
	}
	size, sizeErr := wholeNumberFromEnv("DEBUGINFOD_MAXSIZE", "bytes")
	seconds, timeErr := wholeNumberFromEnv("DEBUGINFOD_MAXTIME", "seconds")
	if err := errors.Join(sizeErr, timeErr); err != nil {
		return nil, err
	}
	d.MaxFileBytes = min(cmp.Or(size, defaultDownloadBytes), maxFileBytes)
	d.MaxCacheBytes = max(defaultCacheBytes, 2*d.MaxFileBytes) // a debug file and its dwz file
	d.MaxTime = cmp.Or(time.Duration(min(seconds, 24*60*60))*time.Second, defaultDownloadTime)
	cache := os.Getenv("DEBUGINFOD_CACHE_PATH")
	if cache == "" {
		var err error
		if cache, err = os.UserCacheDir(); err != nil {
			return nil, fmt.Errorf("set DEBUGINFOD_CACHE_PATH: %w", err)
		}
	}
	d.CacheDirectory = filepath.Join(cache, "oakum-debuginfod")
	return d, nil
}

func wholeNumberFromEnv(name, unit string) (int64, error) {
	text := strings.TrimSpace(os.Getenv(name))
	number, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 63)
	if err != nil {
		return 0, fmt.Errorf("%s: %q is not a whole number of %s", name, text, unit)
	}
	return int64(number), nil
}

// open returns the file with this build id, which comes from an untrusted process or file.
func (d *Debuginfod) open(buildID string) (*ELF, error) {
	if _, err := hex.DecodeString(buildID); err != nil || buildID == "" || len(buildID) > maxBuildIDDigits {
		return nil, errNotOnServer
	}
	cache := downloadCache{d.CacheDirectory, d.MaxCacheBytes}
	if o, err := cache.recall(buildID); o != nil || err != nil {
		return o, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), d.MaxTime)
	defer cancel()
	failure := errNotOnServer
	for _, server := range d.URLs {
		o, err := d.download(ctx, server, buildID, cache)
		if err == nil {
			return o, nil
		}
		if !errors.Is(err, errNotOnServer) {
			failure = fmt.Errorf("debuginfod: %w", err)
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("debuginfod took over %s; raise DEBUGINFOD_MAXTIME: %w", d.MaxTime, ctx.Err())
		}
	}
	if errors.Is(failure, errNotOnServer) {
		cache.noteMissing(buildID)
	}
	return nil, failure
}

func (d *Debuginfod) download(ctx context.Context, server, buildID string, cache downloadCache) (*ELF, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/buildid/"+buildID+"/debuginfo", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // Its URL may hold a token, and the pod's owner reads this.
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("the file is over the limit of %d bytes; raise DEBUGINFOD_MAXSIZE", d.MaxFileBytes)
	switch {
	case response.StatusCode == http.StatusNotFound:
		return nil, errNotOnServer
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the server answered with status %d", response.StatusCode)
	case response.ContentLength > d.MaxFileBytes:
		return nil, tooLarge
	}
	room := d.MaxFileBytes
	if response.ContentLength >= 0 {
		room = response.ContentLength
	}
	return cache.store(buildID, room, func(file io.Writer) error {
		written, err := io.Copy(file, io.LimitReader(response.Body, d.MaxFileBytes+1))
		if written > d.MaxFileBytes {
			return tooLarge
		}
		return err
	})
}
