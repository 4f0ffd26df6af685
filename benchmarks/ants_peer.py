"""Motion correction, SyN and resampling with ANTsPy, which needs an environment of its own.

python ants_peer.py BOLD T1W TEMPLATE GRID OUT. An empty T1W registers the run straight to the template.
"""

import sys

import ants

bold_file, t1w_file, template_file, grid_file, out_file = sys.argv[1:]
template = ants.image_read(template_file)
corrected = ants.motion_correction(ants.image_read(bold_file), type_of_transform="BOLDRigid")["motion_corrected"]
moving, transforms = ants.n4_bias_field_correction(ants.get_average_of_timeseries(corrected)), []
if t1w_file:
    t1w = ants.n4_bias_field_correction(ants.resample_image(ants.image_read(t1w_file), (2, 2, 2)))
    moving, transforms = t1w, ants.registration(t1w, moving, "Rigid")["fwdtransforms"]
transforms = ants.registration(template, moving, "SyN")["fwdtransforms"] + transforms
ants.apply_transforms(ants.image_read(grid_file), corrected, transforms, imagetype=3).to_file(out_file)
