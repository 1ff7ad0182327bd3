package mutate

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	mebibyte = 1 << 20
	// A smaller size is a forgotten unit. The upper bound keeps a pod's sum far from overflow.
	minSizeBytes = mebibyte
	maxSizeBytes = 1 << 46
)

var sizePattern = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?(?:e\+?\d{1,2})?) *(?:([kmgt])(i?))?b?$`)

// parseSize reads a size in any case, as the allocator does: "512m" is megabytes, not millibytes.
func parseSize(text string) (int64, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(trim(text)))
	if parts == nil {
		return 0, errors.New("write a size such as 512Mi or 2G")
	}
	bytes, err := strconv.ParseFloat(parts[1], 64)
	if prefix := parts[2]; prefix != "" {
		base := 1000.0
		if parts[3] == "i" {
			base = 1024
		}
		bytes *= math.Pow(base, float64(strings.Index("kmgt", prefix)+1))
	}
	if err != nil || bytes < minSizeBytes || bytes > maxSizeBytes {
		return 0, errors.New("write a size from 1Mi to 64Ti, with its unit")
	}
	return int64(math.Round(bytes)), nil
}

func formatSize(bytes int64) string {
	if bytes%1024 != 0 {
		return strconv.FormatInt(bytes, 10)
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}

func trim(text string) string { return strings.Trim(text, " \t\r\n\ufeff") }
