"""From files to what is measured: checked image sets, crops, patches, splits and DataModules."""
