package manifest

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The YAML libraries keep an event of some 300 bytes for every value until a document ends, and try
// each string against regular expressions. That was most of a large manifest's time and memory.

// writeYAML writes decoded JSON as kubectl would. The line that it starts on is already indented.
func writeYAML(out *bytes.Buffer, value any, indent string) {
	fields, _ := value.(map[string]any)
	items, _ := value.([]any)
	if len(fields)+len(items) == 0 {
		writeScalar(out, value, indent)
		return
	}
	for i, item := range items {
		if i > 0 {
			out.WriteString(indent)
		}
		out.WriteString("- ")
		writeYAML(out, item, indent+"  ")
	}
	for i, key := range slices.Sorted(maps.Keys(fields)) {
		if i > 0 {
			out.WriteString(indent)
		}
		writeField(out, key, fields[key], indent)
	}
}

func writeField(out *bytes.Buffer, key string, value any, indent string) {
	const longestImplicitKey = 1000
	if key = oneLine(key); len(key) > longestImplicitKey {
		key = "? " + key + "\n" + indent
	}
	out.WriteString(key)
	inner := indent + "  "
	if items, _ := value.([]any); len(items) > 0 {
		inner = indent
		out.WriteString(":\n" + inner)
	} else if fields, _ := value.(map[string]any); len(fields) > 0 {
		out.WriteString(":\n" + inner)
	} else {
		out.WriteString(": ")
	}
	writeYAML(out, value, inner)
}

func writeScalar(out *bytes.Buffer, value any, indent string) {
	text, isText := value.(string)
	body, endsInBreak := strings.CutSuffix(text, "\n")
	switch {
	case !isText:
		encoded, _ := json.Marshal(value) // it came from JSON
		out.Write(encoded)
	case fitsABlock(text, body):
		if out.WriteByte('|'); !endsInBreak {
			out.WriteByte('-')
		}
		out.WriteString(strings.ReplaceAll("\n"+body, "\n", "\n"+indent))
	default:
		out.WriteString(oneLine(text))
	}
	out.WriteByte('\n')
}

func fitsABlock(text, body string) bool {
	return strings.Contains(text, "\n") && body != "" && strings.Trim(body, " \n") == body &&
		!strings.ContainsFunc(body, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) })
}

// oneLine quotes all but plain names and paths, so that nothing is read back as another type.
func oneLine(text string) string {
	isLetter := func(r rune) bool { return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r == '/' }
	isOdd := func(r rune) bool { return !isLetter(r) && !strings.ContainsRune("0123456789-_.,=:", r) }
	if text == "" || !isLetter(rune(text[0])) || strings.HasSuffix(text, ":") || strings.ContainsFunc(text, isOdd) ||
		len(text) <= len("false") && slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, strings.ToLower(text)) {
		return strconv.Quote(text)
	}
	return text
}
