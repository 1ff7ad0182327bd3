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

func TestAModelThatCouldNotBeUsedIsRefused(t *testing.T) {
	for values, want := range map[string]string{
		"model.configMap=a,model.volume.hostPath.path=/a": "not both",
		"model.configMap=a,agent.mode=sidecar":            "model has no effect",
		"model.configMap=a,model.file=../a":               "model/file",
		"model.volume.name=a":                             "model/volume",
	} {
		if text, err := render(t, values).CombinedOutput(); err == nil || !strings.Contains(string(text), want) {
			t.Errorf("with %s, got %v: %.200s", values, err, text)
		}
	}
}
