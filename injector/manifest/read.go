package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"oakum.io/oakum/injector/contract"
)

const maxInputBytes = 16 << 20

// contents are every object of the input, with lists flattened, and what those say of namespaces.
type contents struct {
	objects []json.RawMessage
	optedIn map[string]bool
	limits  map[string][]corev1.LimitRangeItem
}

func readObjects(input io.Reader) (*contents, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxInputBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxInputBytes {
		return nil, fmt.Errorf("the input is larger than %d MiB", maxInputBytes>>20)
	}
	// YAML has no stream of values without separators, and JSON is the quicker to read.
	read, err := readStream(json.NewDecoder(bytes.NewReader(text)), func(raw *json.RawMessage) ([]byte, error) { return *raw, nil })
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		// The parser finds the ends of documents itself. A search for "---" misses some, as after a lone CR.
		read, err = readStream(yaml.NewDecoder(bytes.NewReader(text)), (*yamlDocument).toJSON)
	}
	if err == nil && len(read.objects) == 0 {
		err = errors.New("the input holds no object")
	}
	return read, err
}

func readStream[Document any](decoder interface{ Decode(any) error }, toJSON func(*Document) ([]byte, error)) (*contents, error) {
	read := &contents{optedIn: map[string]bool{}, limits: map[string][]corev1.LimitRangeItem{}}
	for number := 1; ; number++ {
		var document Document
		var raw []byte
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return read, nil
		}
		if err == nil {
			raw, err = toJSON(&document)
		}
		if err == nil && string(raw) != "null" {
			err = read.add(raw, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

func (c *contents) add(raw []byte, depth int) error {
	const deepestList = 4
	var object struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Items      json.RawMessage `json:"items"`
	}
	if utiljson.Unmarshal(raw, &object) != nil || object.Kind == "" || object.APIVersion == "" || depth > deepestList {
		return errors.New("it is not a Kubernetes object with an apiVersion and a kind")
	}
	if items := []json.RawMessage{}; strings.HasSuffix(object.Kind, "List") && json.Unmarshal(object.Items, &items) == nil {
		for i, item := range items {
			if err := c.add(item, depth+1); err != nil {
				return fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return nil
	}
	c.objects = append(c.objects, raw)
	switch object.APIVersion + " " + object.Kind {
	case "v1 Namespace":
		var namespace corev1.Namespace
		err := utiljson.Unmarshal(raw, &namespace)
		c.optedIn[namespace.Name], _ = contract.ParseSwitch(namespace.Labels[contract.LabelInject])
		return err
	case "v1 LimitRange":
		var limitRange corev1.LimitRange
		err := utiljson.Unmarshal(raw, &limitRange)
		c.limits[limitRange.Namespace] = append(c.limits[limitRange.Namespace], limitRange.Spec.Limits...)
		return err
	}
	return nil
}

type yamlDocument struct{ value any }

// counter counts how often its key occurs.
type counter int

func (c *counter) UnmarshalYAML(func(any) error) error {
	*c++
	return nil
}

// UnmarshalYAML refuses two objects that have run together, of which the parser would keep the last.
func (d *yamlDocument) UnmarshalYAML(decode func(any) error) error {
	var keys struct{ Kind counter }
	if decode(&keys) == nil && keys.Kind > 1 {
		return errors.New(`it has more than one kind; put a line "---" between objects`)
	}
	return decode(&d.value)
}

func (d *yamlDocument) toJSON() ([]byte, error) { return json.Marshal(withTextKeys(d.value)) }

func withTextKeys(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = withTextKeys(item)
		}
	case map[any]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[fmt.Sprint(key)] = withTextKeys(field)
		}
		return fields
	}
	return value
}
