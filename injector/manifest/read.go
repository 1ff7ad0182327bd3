package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const maxInputBytes = 16 << 20

// readObjects returns every object in the input, with lists flattened.
func readObjects(input io.Reader) ([]*unstructured.Unstructured, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxInputBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxInputBytes {
		return nil, fmt.Errorf("the input is larger than %d MiB", maxInputBytes>>20)
	}

	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), 4096)
	for number := 1; ; number++ {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			objects, err = appendDocument(objects, raw)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
	if len(objects) == 0 {
		return nil, errors.New("the input holds no object")
	}
	return objects, nil
}

func appendDocument(objects []*unstructured.Unstructured, raw []byte) ([]*unstructured.Unstructured, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return objects, nil
	}
	object := &unstructured.Unstructured{}
	if utiljson.Unmarshal(raw, &object.Object) != nil || object.GetKind() == "" || object.GetAPIVersion() == "" {
		return nil, errors.New("it is not a Kubernetes object with an apiVersion and a kind")
	}
	if !object.IsList() {
		return append(objects, object), nil
	}
	err := object.EachListItem(func(item runtime.Object) error {
		if item, ok := item.(*unstructured.Unstructured); ok {
			objects = append(objects, item)
		}
		return nil
	})
	return objects, err
}
