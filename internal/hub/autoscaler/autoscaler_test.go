package autoscaler

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/wgjoin/wgjoin/internal/lab/sample"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const keyID = "AKIAEXAMPLEEXAMPLE00"

func forms(key string) []string {
	return []string{
		"[default]\n# aws_access_key_id = AKIAOLDOLDOLDOLDOLD0\naws_access_key_id = " + keyID +
			"\naws_secret_access_key=" + key + "\n",
		"export AWS_SECRET_ACCESS_KEY='" + key + "'\nexport AWS_ACCESS_KEY_ID=\"" + keyID + "\"",
		`{"AccessKey": {"UserName": "ca", "AccessKeyId": "` + keyID + `",` + "\n" +
			`"SecretAccessKey": "` + key + `"}}`,
		"Access key ID,Secret access key\n" + keyID + "," + key + "\n",
	}
}

func TestAKeyIsReadInEveryFormThatAWSHandsOut(t *testing.T) {
	sample.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`[A-Za-z0-9/+]{40}`).Draw(t, "key")
		for _, data := range sample.Saved(rapid.SampledFrom(forms(key)).Draw(t, "form")) {
			credentials, err := ParseCredentials(textfile.Clean(data))
			require.NoError(t, err)
			assert.Equal(t, Credentials{keyID, secret.New(key)}, credentials)
		}
	})
}

func TestAFileWithoutOneLastingKeyIsRefused(t *testing.T) {
	one := forms("hunter2hunter2hunter2")[0]
	temporary := strings.Replace(one, keyID, "ASIA"+keyID[4:], 1)
	for text, want := range map[string]string{
		"hunter2": "holds no access key", one + one: "several keys", temporary: "temporary",
	} {
		_, err := ParseCredentials(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzParseCredentials(f *testing.F) {
	for _, text := range forms("hunter2hunter2hunter2") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if credentials, err := ParseCredentials(text); err == nil {
			documents, err := textfile.ParseYAML(credentials.Secret())
			require.NoError(t, err)
			assert.Len(t, documents, 1)
		}
	})
}

func TestTheImageIsTheNewestThatIsKnownForTheMinorVersion(t *testing.T) {
	for server, want := range map[string]string{"v1.34.1+k3s1": ":v1.34.5", "v1.99.4+k3s2": ":v1.99.0"} {
		image, err := ImageFor(server)
		require.NoError(t, err)
		assert.True(t, strings.HasSuffix(image, want), image)
	}
}

func TestAnArgumentReachesTheAutoscalerAsItWasGiven(t *testing.T) {
	sample.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"a", "ü", " #", ": ", `"`, `\`, "$(HOME)", "$$", "@NODE@", "%s", ",", "="})
		value := strings.Join(rapid.SliceOf(pieces).Draw(t, "value"), "") + "z"
		s := Settings{Remembered: Remembered{Args: []string{"expander=" + value}}}.Over(Remembered{
			Region: "us-east-2", ClusterName: "k3s", Role: "arn:aws:iam::123456789012:role/path/ca",
		})
		require.Empty(t, s.Check())
		documents, err := textfile.ParseYAML(s.Manifest("vps", 6443))
		require.NoError(t, err)
		var deployment struct {
			Spec struct {
				Template struct {
					Spec struct{ Containers []struct{ Command []string } }
				}
			}
		}
		require.NoError(t, documents[len(documents)-1].Decode(&deployment))
		command := deployment.Spec.Template.Spec.Containers[0].Command
		assert.Equal(t, "--expander="+strings.ReplaceAll(value, "$", "$$"), command[len(command)-1])
		assert.NotContains(t, command, "--expander=least-waste")
	})
}

func TestWithSeveralServersItLeavesADeadOneAndIsNotPutBack(t *testing.T) {
	s := Settings{Remembered: Remembered{Region: "us-east-2", ClusterName: "k3s"}, Image: "ca:v1"}
	s.Args = []string{"--leader-elect=false", "--leader-elect-retry-period=3s"}
	assert.Len(t, s.CheckShared(), 1)
	objects, err := Shared(s.Manifest("first", 6443), []string{"dedicated"})
	require.NoError(t, err)
	text, err := objects[len(objects)-1:].Manifest()
	require.NoError(t, err)
	assert.NotContains(t, text, "first")
	var deployment struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	require.NoError(t, yaml.Unmarshal([]byte(text), &deployment))
	pod := deployment.Spec.Template.Spec
	assert.Subset(t, pod.Containers[0].Command, []string{"--leader-elect=true", "--leader-elect-retry-period=3s"})
	assert.NotContains(t, pod.Containers[0].Command, "--leader-elect=false")

	stays := func(key string, effect corev1.TaintEffect) string {
		for _, each := range pod.Tolerations {
			if (each.Key == "" || each.Key == key) && (each.Effect == "" || each.Effect == effect) {
				return map[bool]string{true: "for ever", false: "a while"}[each.TolerationSeconds == nil]
			}
		}
		return "not"
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		assert.Equal(t, "a while", stays(key, corev1.TaintEffectNoExecute))
		assert.Equal(t, "not", stays(key, corev1.TaintEffectNoSchedule))
	}
	assert.Equal(t, "for ever", stays("dedicated", corev1.TaintEffectNoSchedule))
	assert.Equal(t, "for ever", stays("CriticalAddonsOnly", corev1.TaintEffectNoExecute))

	for _, bad := range []string{"hunter2", "a: [hunter2", "{kind: Deployment, metadata: {name: hunter2}}"} {
		_, err := Shared(bad, nil)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
