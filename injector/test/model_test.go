package test

import (
	"strings"
	"testing"
)

func TestTheAgentMountsAModelFromAConfigMapOrAnyVolume(t *testing.T) {
	for values, want := range map[string][2]string{
		"model.configMap=shop": {`{"configMap":{"name":"shop","optional":true},"name":"model"}`, "--model=/etc/oakum/model/oakum.model"},
		"model.volume.persistentVolumeClaim.claimName=models,model.file=v2/shop.model": {
			`{"name":"model","persistentVolumeClaim":{"claimName":"models"}}`, "--model=/etc/oakum/model/v2/shop.model",
		},
	} {
		text := output(t, render(t, values))
		for _, part := range append(want[:], "{name: model, mountPath: /etc/oakum/model, readOnly: true}", "--model-optional") {
			if !strings.Contains(text, part) {
				t.Errorf("with %s, there is no %s", values, part)
			}
		}
	}
	if strings.Contains(output(t, render(t, "model=null")), "--model") {
		t.Error("an agent with no model is given one")
	}
}
