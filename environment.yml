name: fsra
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - diskcache>=5.6.3,<6
  - jupyterlab>=4.4,<5
  - matplotlib-base>=3.10,<4
  - numpy>=2.2,<3
  - openai>=2.15,<3
  - openpyxl>=3.1,<4
  - pandas>=3.0,<4
  - papermill>=2.7,<3
  - pooch>=1.8.2,<2
  - scipy>=1.13,<2
  - tqdm>=4.67,<5
  - python-tzdata>=2025.1
  - hypothesis>=6.100,<7
  - nbval>=0.11,<0.12
  - pyarrow>=16
  - pytest>=8,<10
  - pytest-xdist>=3.6,<4
  - pip
  - pip:
      - arch>=9,<10
      - --editable .
