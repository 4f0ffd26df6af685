ARG BASE=python:3.15-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/sttk
COPY constraints.txt hatch_build.py pyproject.toml README.md LICENSE NOTICE /source/
COPY sttk_nipype /source/sttk_nipype
COPY bids_app /source/bids_app
# greedy is called on files, so SimpleITK, which it needs only for images in memory, stays out.
RUN /opt/sttk/bin/pip install --no-cache-dir -c /source/constraints.txt /source \
    && /opt/sttk/bin/pip uninstall -y simpleitk pip \
    && cd /opt/sttk/lib/python*/site-packages \
    && find matplotlib networkx numba numpy pandas scipy sklearn -name tests -prune -exec rm -r {} +

FROM ${BASE}
LABEL org.opencontainers.image.licenses="MIT AND BSD-2-Clause AND Apache-2.0 AND GPL-3.0-or-later" \
      org.opencontainers.image.description="sttk-nipype (MIT) with niimath (BSD-2-Clause, Apache-2.0) and greedy (GPL-3.0-or-later). Before you pass this image on, read /usr/share/doc/sttk/NOTICE."
COPY --from=build /opt/sttk /opt/sttk
COPY LICENSE NOTICE /usr/share/doc/sttk/
COPY --from=build /usr/share/common-licenses/GPL-3 /usr/share/doc/sttk/
ENV PATH=/opt/sttk/bin:$PATH PYTHONNOUSERSITE=1 LANG=C.UTF-8
WORKDIR /tmp
ENTRYPOINT ["sttk"]
