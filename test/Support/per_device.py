"""A lit format that runs each file once per device, as `%device`."""

import copy

import lit.formats
import lit.Test

DEVICES = ("cpu", "emulator", "cuda")


class DeviceTest(lit.Test.Test):
    def getSourcePath(self):
        return self.suite.getSourcePath(self.path_in_suite[:-1])

    def getExecPath(self):
        *folder, file, device = self.path_in_suite
        return self.suite.getExecPath((*folder, f"{file}.{device}"))


class PerDevice(lit.formats.ShTest):
    def getTestsForPath(self, suite, path_in_suite, lit_config, local_config):
        for test in super().getTestsForPath(suite, path_in_suite, lit_config, local_config):
            for device in DEVICES:
                config = copy.copy(local_config)
                config.substitutions = [("%device", device), *config.substitutions]
                config.available_features = {device, *config.available_features}
                config.environment = {**config.environment, "SOFTMAX_TEST_DEVICE": device}
                config.unsupported = device == "cuda" and "gpu" not in config.available_features
                yield DeviceTest(suite, (*test.path_in_suite, device), config)
